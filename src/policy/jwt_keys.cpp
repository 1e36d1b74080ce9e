#include "jwt_keys.hpp"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <boost/json/parse.hpp>

#include <array>
#include <stdexcept>

#include "penstock/base/text.hpp"

namespace penstock::policy::jwt {
namespace {

namespace json = boost::json;

constexpr int min_rsa_bits = 2048;  // RFC 7518, section 3.3.
constexpr std::size_t max_keys = 256;
constexpr std::string_view pem_start = "-----BEGIN ";

struct Algorithm {
  std::string_view name;
  KeyKind kind;
  const char* digest;
  bool pss = false;
};

constexpr auto algorithms = std::to_array<Algorithm>({
    {"HS256", KeyKind::secret, "SHA256"},
    {"HS384", KeyKind::secret, "SHA384"},
    {"HS512", KeyKind::secret, "SHA512"},
    {"RS256", KeyKind::rsa, "SHA256"},
    {"RS384", KeyKind::rsa, "SHA384"},
    {"RS512", KeyKind::rsa, "SHA512"},
    {"PS256", KeyKind::rsa, "SHA256", true},
    {"PS384", KeyKind::rsa, "SHA384", true},
    {"PS512", KeyKind::rsa, "SHA512", true},
    {"ES256", KeyKind::p256, "SHA256"},
    {"ES384", KeyKind::p384, "SHA384"},
    {"ES512", KeyKind::p521, "SHA512"},
    {"ES256K", KeyKind::secp256k1, "SHA256"},
    {"EdDSA", KeyKind::edwards, nullptr},
    {"Ed25519", KeyKind::edwards, nullptr},
    {"Ed448", KeyKind::edwards, nullptr},
});

struct Curve {
  std::string_view jose_name;
  std::string_view openssl_name;
  KeyKind kind;
  std::size_t width;  ///< Bytes in a coordinate, and in each half of a signature.
};

constexpr auto curves = std::to_array<Curve>({
    {"P-256", "prime256v1", KeyKind::p256, 32},
    {"P-384", "secp384r1", KeyKind::p384, 48},
    {"P-521", "secp521r1", KeyKind::p521, 66},
    {"secp256k1", "secp256k1", KeyKind::secp256k1, 32},
});

template <class Row, std::size_t size, class Value>
const Row* find_row(const std::array<Row, size>& rows, Value Row::* column, const Value& value) {
  const auto found = std::ranges::find(rows, value, column);
  return found == rows.end() ? nullptr : &*found;
}

template <auto release, class Object>
auto own(Object* object) {
  return std::unique_ptr<Object, decltype(release)>(object, release);
}

/// An error left in this thread's queue would be blamed on its next TLS call.
struct ErrorScope {
  ErrorScope() { ERR_set_mark(); }
  ~ErrorScope() { ERR_pop_to_mark(); }
};

const unsigned char* octets(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

BIGNUM* new_number(std::string_view bytes) {
  return BN_bin2bn(octets(bytes), static_cast<int>(bytes.size()), nullptr);
}

/// A token holds r and s side by side, where OpenSSL wants DER.
std::string der_signature(std::string_view signature, std::size_t width) {
  const auto pair = own<ECDSA_SIG_free>(ECDSA_SIG_new());
  if (!pair || signature.size() != 2 * width) return {};
  ECDSA_SIG_set0(pair.get(), new_number(signature.substr(0, width)), new_number(signature.substr(width)));
  std::string der(std::max(i2d_ECDSA_SIG(pair.get(), nullptr), 0), '\0');
  auto* out = reinterpret_cast<unsigned char*>(der.data());
  i2d_ECDSA_SIG(pair.get(), &out);
  return der;
}

bool mac_matches(EVP_PKEY* secret, const Algorithm& algorithm, std::string_view message,
                 std::string_view mac) {
  const auto context = own<EVP_MD_CTX_free>(EVP_MD_CTX_new());
  std::array<unsigned char, EVP_MAX_MD_SIZE> expected{};
  std::size_t size = expected.size();
  return EVP_DigestSignInit_ex(context.get(), nullptr, algorithm.digest, nullptr, nullptr, secret, nullptr) ==
             1 &&
         EVP_DigestSign(context.get(), expected.data(), &size, octets(message), message.size()) == 1 &&
         size == mac.size() && CRYPTO_memcmp(expected.data(), mac.data(), size) == 0;
}

bool signature_holds(EVP_PKEY* key, const Algorithm& algorithm, std::string_view message,
                     std::string_view signature) {
  const auto context = own<EVP_MD_CTX_free>(EVP_MD_CTX_new());
  EVP_PKEY_CTX* settings = nullptr;
  if (EVP_DigestVerifyInit_ex(context.get(), &settings, algorithm.digest, nullptr, nullptr, key, nullptr) !=
      1) {
    return false;
  }
  if (algorithm.pss && (EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING) != 1 ||
                        EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, RSA_PSS_SALTLEN_DIGEST) != 1)) {
    return false;
  }
  return EVP_DigestVerify(context.get(), octets(signature), signature.size(), octets(message),
                          message.size()) == 1;
}

/// Takes ownership of `material`, which may be null.
Key public_key(EVP_PKEY* material) {
  Key key{.material = {material, EVP_PKEY_free}};
  if (material == nullptr) throw std::invalid_argument("the key is damaged");
  if (EVP_PKEY_is_a(material, "RSA") || EVP_PKEY_is_a(material, "RSA-PSS")) {
    if (EVP_PKEY_get_bits(material) < min_rsa_bits) {
      throw std::invalid_argument("the RSA key is too short; use 2048 bits or more");
    }
    key.kind = KeyKind::rsa;
  } else if (EVP_PKEY_is_a(material, "ED25519") || EVP_PKEY_is_a(material, "ED448")) {
    key.kind = KeyKind::edwards;
  } else {
    std::array<char, 64> group{};
    EVP_PKEY_get_group_name(material, group.data(), group.size(), nullptr);
    const Curve* curve = find_row(curves, &Curve::openssl_name, std::string_view(group.data()));
    if (curve == nullptr) {
      throw std::invalid_argument("this kind of key signs no JWT; use RSA, P-256, P-384, P-521 or Ed25519");
    }
    key.kind = curve->kind;
  }
  return key;
}

EVP_PKEY* decode_der(std::string_view label, std::string_view der) {
  const unsigned char* in = octets(der);
  const auto size = static_cast<long>(der.size());
  if (label == PEM_STRING_PUBLIC) return d2i_PUBKEY(nullptr, &in, size);
  if (label == PEM_STRING_RSA_PUBLIC) return d2i_PublicKey(EVP_PKEY_RSA, nullptr, &in, size);
  if (label == PEM_STRING_X509) return X509_get_pubkey(own<X509_free>(d2i_X509(nullptr, &in, size)).get());
  throw std::invalid_argument(label.ends_with("PRIVATE KEY")
                                  ? "this is a private key; give its public half, from openssl pkey -pubout"
                                  : "this PEM block holds no key; give a PUBLIC KEY or a CERTIFICATE");
}

/// A key that came through an environment variable often has spaces, or the two characters `\n`, for line
/// ends.
std::string without_line_ends(std::string_view body) {
  std::string digits;
  for (std::size_t at = 0; at < body.size(); ++at) {
    if (body[at] == '\\') {
      ++at;
    } else if (body[at] > ' ') {
      digits += body[at];
    }
  }
  return digits;
}

EVP_PKEY* from_parameters(const char* type, OSSL_PARAM_BLD* builder) {
  const auto parameters = own<OSSL_PARAM_free>(OSSL_PARAM_BLD_to_param(builder));
  const auto context = own<EVP_PKEY_CTX_free>(EVP_PKEY_CTX_new_from_name(nullptr, type, nullptr));
  EVP_PKEY* key = nullptr;
  if (EVP_PKEY_fromdata_init(context.get()) == 1) {
    EVP_PKEY_fromdata(context.get(), &key, EVP_PKEY_PUBLIC_KEY, parameters.get());
  }
  return key;
}

EVP_PKEY* decode_jwk(const json::object& jwk) {
  const auto bytes = [&](std::string_view name) {
    return decode_base64(string_member(jwk, name)).value_or("");
  };
  const auto type = string_member(jwk, "kty");
  const std::string curve_name(string_member(jwk, "crv"));
  const auto builder = own<OSSL_PARAM_BLD_free>(OSSL_PARAM_BLD_new());
  if (type == "RSA") {
    const auto modulus = own<BN_free>(new_number(bytes("n")));
    const auto exponent = own<BN_free>(new_number(bytes("e")));
    if (BN_num_bits(exponent.get()) < 2) return nullptr;  // With an exponent of 1, anyone can sign.
    OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_N, modulus.get());
    OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_E, exponent.get());
    return from_parameters("RSA", builder.get());
  }
  if (const Curve* curve = find_row(curves, &Curve::jose_name, std::string_view(curve_name));
      curve && type == "EC") {
    std::string point(1, POINT_CONVERSION_UNCOMPRESSED);
    for (const std::string& coordinate : {bytes("x"), bytes("y")}) {
      // Some issuers drop leading zeros.
      point.append(curve->width - std::min(curve->width, coordinate.size()), '\0').append(coordinate);
    }
    OSSL_PARAM_BLD_push_utf8_string(builder.get(), OSSL_PKEY_PARAM_GROUP_NAME, curve->openssl_name.data(), 0);
    OSSL_PARAM_BLD_push_octet_string(builder.get(), OSSL_PKEY_PARAM_PUB_KEY, point.data(), point.size());
    return from_parameters("EC", builder.get());
  }
  if (type == "OKP") {
    const std::string point = bytes("x");
    return EVP_PKEY_new_raw_public_key_ex(nullptr, curve_name.c_str(), nullptr, octets(point), point.size());
  }
  // That includes `oct`: a secret that is published is none.
  throw std::invalid_argument("the key is not an RSA, EC or OKP public key");
}

Key key_from_jwk(const json::value& entry) {
  const json::object* jwk = entry.if_object();
  if (jwk == nullptr) throw std::invalid_argument("the key is not an object");
  if ((jwk->contains("use") && !member_lists(*jwk, "use", "sig")) ||
      (jwk->contains("key_ops") && !member_lists(*jwk, "key_ops", "verify"))) {
    throw std::invalid_argument("the key is not for signatures");
  }
  Key key = public_key(decode_jwk(*jwk));
  key.id = string_member(*jwk, "kid");
  key.algorithm = string_member(*jwk, "alg");
  return key;
}

}  // namespace

bool Key::verifies(std::string_view algorithm_name, std::string_view message,
                   std::string_view signature) const {
  const Algorithm* named = find_row(algorithms, &Algorithm::name, algorithm_name);
  if (named == nullptr || named->kind != kind || (!algorithm.empty() && algorithm != algorithm_name))
    return false;
  const ErrorScope errors;
  if (kind == KeyKind::secret) return mac_matches(material.get(), *named, message, signature);
  if (const Curve* curve = find_row(curves, &Curve::kind, kind)) {
    return signature_holds(material.get(), *named, message, der_signature(signature, curve->width));
  }
  return signature_holds(material.get(), *named, message, signature);
}

std::vector<Key> keys_from_secret(std::string_view secret) {
  if (secret.contains(pem_start)) {
    throw std::invalid_argument(
        "the secret is a PEM key, with which anyone could sign; give it as public_key");
  }
  EVP_PKEY* material = EVP_PKEY_new_raw_private_key(EVP_PKEY_HMAC, nullptr, octets(secret), secret.size());
  if (material == nullptr) throw std::invalid_argument("OpenSSL refuses this secret");
  return {Key{.kind = KeyKind::secret, .material = {material, EVP_PKEY_free}}};
}

std::vector<Key> keys_from_pem(std::string_view pem) {
  const ErrorScope errors;
  std::vector<Key> keys;
  for (auto at = pem.find(pem_start); at != std::string_view::npos; at = pem.find(pem_start)) {
    pem.remove_prefix(at + pem_start.size());
    const auto label = take_until(pem, '-');
    pem = trim(pem, "-");
    const auto der = decode_base64(without_line_ends(take_until(pem, '-')));
    keys.push_back(public_key(decode_der(label, der.value_or(""))));
  }
  if (keys.empty())
    throw std::invalid_argument(
        "this is not PEM; give UTF-8 text that starts with -----BEGIN PUBLIC KEY-----");
  return keys;
}

std::vector<Key> keys_from_jwks(std::string_view jwks) {
  if (jwks.starts_with("\xef\xbb\xbf")) jwks.remove_prefix(3);
  const auto document = parse_object(jwks);
  const json::value* listed = document ? document->if_contains("keys") : nullptr;
  if (listed == nullptr || !listed->is_array()) {
    throw std::invalid_argument(document && document->contains("jwks_uri")
                                    ? "this is an OpenID discovery document; use the URL in its jwks_uri"
                                    : "this is not a JWKS: well-formed JSON with a list of \"keys\"");
  }
  if (listed->get_array().size() > max_keys) throw std::invalid_argument("the JWKS has more than 256 keys");

  const ErrorScope errors;
  std::vector<Key> keys;
  std::string reason = "the list is empty";
  for (const json::value& entry : listed->get_array()) {
    try {
      keys.push_back(key_from_jwk(entry));
    } catch (const std::invalid_argument& unusable) {  // RFC 7517, section 5: such keys are ignored.
      reason = unusable.what();
    }
  }
  if (keys.empty()) throw std::invalid_argument("the JWKS has no key that can be used: " + reason);
  return keys;
}

std::optional<json::object> parse_object(std::string_view text) {
  json::error_code error;
  json::value value = json::parse(text, error);
  if (error || !value.is_object()) return std::nullopt;
  return std::move(value.get_object());
}

std::string_view string_member(const json::object& object, std::string_view name) {
  const json::value* member = object.if_contains(name);
  return member != nullptr && member->is_string() ? std::string_view(member->get_string())
                                                  : std::string_view();
}

bool member_lists(const json::object& object, std::string_view name, std::string_view wanted) {
  const auto is_wanted = [&](const json::value& value) {
    return value.is_string() && std::string_view(value.get_string()) == wanted;
  };
  const json::value* member = object.if_contains(name);
  if (member == nullptr) return false;
  return member->is_array() ? std::ranges::any_of(member->get_array(), is_wanted) : is_wanted(*member);
}

}  // namespace penstock::policy::jwt
