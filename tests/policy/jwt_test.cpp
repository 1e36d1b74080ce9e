#include "penstock/policy/jwt.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include <boost/algorithm/string/replace.hpp>

#include "penstock/base/text.hpp"

namespace penstock::policy {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Time now{1000s};
constexpr std::string_view alice = R"({"sub":"alice"})";
const std::string secret = "a secret that is 32 bytes or more";

std::string encoded(std::string_view bytes) {
  std::string out;
  append_base64url(out, bytes);
  return out;
}

unsigned char* octets(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

std::string padded(const BIGNUM* number, int width) {
  std::string bytes(width, '\0');
  BN_bn2binpad(number, octets(bytes), width);
  return bytes;
}

template <class Write>
std::string written(Write write) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> memory(BIO_new(BIO_s_mem()), BIO_free);
  write(memory.get());
  char* text = nullptr;
  const auto size = BIO_get_mem_data(memory.get(), &text);
  return {text, static_cast<std::size_t>(size)};
}

class Issuer {
 public:
  explicit Issuer(EVP_PKEY* key) : key_(key, EVP_PKEY_free) {}

  [[nodiscard]] std::string token(const std::string& algorithm, std::string_view payload = alice,
                                  std::string_view more_header = "") const {
    std::string message =
        encoded(fmt::format(R"({{"alg":"{}"{}}})", algorithm, more_header)) + "." + encoded(payload);
    const std::string digest = algorithm == "ES256K" ? "SHA256" : "SHA" + algorithm.substr(2);
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    EVP_PKEY_CTX* settings = nullptr;
    EVP_DigestSignInit_ex(context.get(), &settings, algorithm == "EdDSA" ? nullptr : digest.c_str(), nullptr,
                          nullptr, key_.get(), nullptr);
    if (algorithm.starts_with("PS")) {
      EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING);
      EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, RSA_PSS_SALTLEN_DIGEST);
    }
    std::string signature(512, '\0');
    std::size_t size = signature.size();
    EXPECT_EQ(EVP_DigestSign(context.get(), octets(signature), &size, octets(message), message.size()), 1);
    signature.resize(size);
    if (algorithm.starts_with("ES")) {
      const unsigned char* der = octets(signature);
      ECDSA_SIG* pair = d2i_ECDSA_SIG(nullptr, &der, static_cast<long>(size));
      signature = padded(ECDSA_SIG_get0_r(pair), width()) + padded(ECDSA_SIG_get0_s(pair), width());
      ECDSA_SIG_free(pair);
    }
    return message + "." + encoded(signature);
  }

  [[nodiscard]] std::string pem() const {
    return written([&](BIO* out) { PEM_write_bio_PUBKEY(out, key_.get()); });
  }

  [[nodiscard]] std::string private_pem() const {
    return written(
        [&](BIO* out) { PEM_write_bio_PrivateKey(out, key_.get(), nullptr, nullptr, 0, nullptr, nullptr); });
  }

  [[nodiscard]] std::string certificate() const {
    const std::unique_ptr<X509, decltype(&X509_free)> made(X509_new(), X509_free);
    X509_gmtime_adj(X509_getm_notBefore(made.get()), 0);
    X509_gmtime_adj(X509_getm_notAfter(made.get()), 60);
    X509_set_pubkey(made.get(), key_.get());
    X509_sign(made.get(), key_.get(), EVP_sha256());
    return written([&](BIO* out) { PEM_write_bio_X509(out, made.get()); });
  }

  /// `curve` is empty for RSA.
  [[nodiscard]] std::string jwk(std::string_view curve, std::string_view more = "") const {
    if (curve.empty())
      return fmt::format(R"({{"kty":"RSA","n":"{}","e":"AQAB"{}}})", number(OSSL_PKEY_PARAM_RSA_N), more);
    if (!curve.starts_with("Ed")) {
      return fmt::format(R"({{"kty":"EC","crv":"{}","x":"{}","y":"{}"{}}})", curve,
                         number(OSSL_PKEY_PARAM_EC_PUB_X), number(OSSL_PKEY_PARAM_EC_PUB_Y), more);
    }
    std::string point(64, '\0');
    std::size_t size = point.size();
    EVP_PKEY_get_raw_public_key(key_.get(), octets(point), &size);
    return fmt::format(R"({{"kty":"OKP","crv":"{}","x":"{}"{}}})", curve, encoded(point.substr(0, size)),
                       more);
  }

 private:
  [[nodiscard]] int width() const { return (EVP_PKEY_get_bits(key_.get()) + 7) / 8; }

  [[nodiscard]] std::string number(const char* name) const {
    BIGNUM* value = nullptr;
    EVP_PKEY_get_bn_param(key_.get(), name, &value);
    const std::string bytes = padded(value, width());
    BN_free(value);
    return encoded(bytes);
  }

  std::shared_ptr<EVP_PKEY> key_;
};

Issuer with_secret(std::string bytes = secret) {
  return Issuer(EVP_PKEY_new_raw_private_key(EVP_PKEY_HMAC, nullptr, octets(bytes), bytes.size()));
}

Issuer on_curve(const char* curve = "P-256") {
  return Issuer(curve[0] == 'E' ? EVP_PKEY_Q_keygen(nullptr, nullptr, curve) : EVP_EC_gen(curve));
}

const Issuer& rsa() {
  static const Issuer issuer(EVP_RSA_gen(2048));
  return issuer;
}

std::string jwks(std::string_view keys) { return fmt::format(R"({{"keys":[{}]}})", keys); }

const JwtOptions fetched{.jwks_url = "https://issuer.example/keys"};

bool accepts(const JwtVerifier& verifier, std::string_view token, Time at = now) {
  return JwtCache().verify(verifier, token, at) != nullptr;
}

std::string with_other_payload(const std::string& token) {
  return token.substr(0, token.find('.') + 1) + encoded(R"({"sub":"admin"})") +
         token.substr(token.rfind('.'));
}

TEST(Jwt, VerifiesEachAlgorithmWithAPemAndWithAJwks) {
  const std::pair<const char*, const char*> cases[] = {
      {"RS256", ""},      {"RS384", ""},           {"RS512", ""},        {"PS256", ""},
      {"PS384", ""},      {"PS512", ""},           {"ES256", "P-256"},   {"ES384", "P-384"},
      {"ES512", "P-521"}, {"ES256K", "secp256k1"}, {"EdDSA", "Ed25519"}, {"EdDSA", "Ed448"}};
  for (const auto& [algorithm, curve] : cases) {
    const Issuer issuer = *curve == 0 ? rsa() : on_curve(curve);
    JwtVerifier from_pem({.public_key = issuer.pem()});
    JwtVerifier from_jwks(fetched);
    from_jwks.replace_keys(jwks(issuer.jwk(curve)));
    for (const JwtVerifier* verifier : {&from_pem, &from_jwks}) {
      EXPECT_TRUE(accepts(*verifier, issuer.token(algorithm))) << algorithm;
      EXPECT_FALSE(accepts(*verifier, with_other_payload(issuer.token(algorithm)))) << algorithm;
      EXPECT_EQ(ERR_peek_error(), 0U) << "an error left behind would fail the thread's next TLS call";
    }
  }
}

TEST(Jwt, VerifiesWithASecret) {
  const JwtVerifier verifier({.secret = secret});
  for (const char* algorithm : {"HS256", "HS384", "HS512"}) {
    EXPECT_TRUE(accepts(verifier, with_secret().token(algorithm, alice, R"(,"typ":"at+jwt","kid":"any")")));
    EXPECT_FALSE(accepts(verifier, with_secret("another").token(algorithm)));
    EXPECT_FALSE(accepts(verifier, with_other_payload(with_secret().token(algorithm))));
  }
}

TEST(Jwt, ReadsKeysAsPeoplePasteThem) {
  const Issuer issuer = on_curve();
  const auto with_line_ends = [&](const char* end) {
    return boost::replace_all_copy(issuer.pem(), "\n", end);
  };
  for (const std::string& pem :
       {issuer.certificate(), with_line_ends("\r\n"), with_line_ends("\\n"), with_line_ends(" "),
        "The old key\n" + rsa().pem() + "The new key\n" + issuer.pem()}) {
    EXPECT_TRUE(accepts(JwtVerifier({.public_key = pem}), issuer.token("ES256"))) << pem;
  }
}

TEST(Jwt, SaysWhyAKeyCannotBeUsed) {
  const std::pair<JwtOptions, const char*> cases[] = {
      {{}, "one of secret"},
      {{.secret = secret, .public_key = rsa().pem()}, "one of secret"},
      {{.secret = rsa().pem()}, "give it as public_key"},
      {{.public_key = "ssh-rsa AAAA"}, "not PEM"},
      {{.public_key = rsa().pem().substr(0, 90)}, "damaged"},
      {{.public_key = rsa().private_pem()}, "private key"},
      {{.public_key = Issuer(EVP_RSA_gen(1024)).pem()}, "2048"},
      {{.public_key = on_curve("P-224").pem()}, "signs no JWT"},
  };
  for (const auto& row : cases) {
    EXPECT_THAT([&] { JwtVerifier{row.first}; }, ThrowsMessage<std::invalid_argument>(HasSubstr(row.second)));
  }
}

TEST(Jwt, ATokenCannotChooseHowItIsChecked) {
  const JwtVerifier verifier({.public_key = rsa().pem()});
  EXPECT_FALSE(accepts(verifier, with_secret(rsa().pem()).token("HS256")));
  for (const char* header : {R"({"alg":"none"})", R"({"alg":"None"})", R"({"alg":null})", "{}"}) {
    EXPECT_FALSE(accepts(verifier, encoded(header) + "." + encoded(alice) + ".")) << header;
  }
  EXPECT_FALSE(accepts(verifier, rsa().token("RS256", alice, R"(,"crit":["b64"],"b64":false)")));
  const Issuer stranger = on_curve();
  EXPECT_FALSE(accepts(verifier, stranger.token("ES256", alice, R"(,"jwk":)" + stranger.jwk("P-256"))));
  EXPECT_FALSE(accepts(JwtVerifier({.public_key = stranger.pem()}), stranger.token("ES384")));

  JwtVerifier pinned(fetched);
  pinned.replace_keys(jwks(rsa().jwk("", R"(,"alg":"PS256")")));
  EXPECT_TRUE(accepts(pinned, rsa().token("PS256")));
  EXPECT_FALSE(accepts(pinned, rsa().token("RS256")));
}

TEST(Jwt, RejectsWhatIsNoToken) {
  const JwtVerifier verifier({.secret = secret});
  const std::string token = with_secret().token("HS256");
  for (std::size_t size = 0; size < token.size(); ++size)
    EXPECT_FALSE(accepts(verifier, token.substr(0, size)));
  for (const char* tail : {".", "==", "A", " "}) EXPECT_FALSE(accepts(verifier, token + tail)) << tail;
  for (const std::string& payload : {std::string("[]"), std::string("{"), R"({"a":)" + std::string(5000, '['),
                                     fmt::format(R"({{"sub":"{:40000}"}})", "")}) {
    EXPECT_FALSE(accepts(verifier, with_secret().token("HS256", payload)));
  }
}

TEST(Jwt, ChecksTimesIssuerAndAudience) {
  const JwtVerifier verifier({.secret = secret, .issuer = "us", .audiences = {"api", "app"}, .leeway = 10s});
  const std::pair<const char*, bool> cases[] = {
      {R"("iss":"us","aud":"app")", true},
      {R"("iss":"us","aud":["other","api"])", true},
      {R"("iss":"us","aud":["other"])", false},
      {R"("iss":"us")", false},
      {R"("iss":"them","aud":"api")", false},
      {R"("aud":"api")", false},
      {R"("iss":"us","aud":"api","exp":990.001)", true},
      {R"("iss":"us","aud":"api","exp":990)", false},
      {R"("iss":"us","aud":"api","exp":1e300)", true},
      {R"("iss":"us","aud":"api","exp":"2000")", false},
      {R"("iss":"us","aud":"api","nbf":1010)", true},
      {R"("iss":"us","aud":"api","nbf":1011)", false},
  };
  for (const auto& [claims, valid] : cases) {
    EXPECT_EQ(accepts(verifier, with_secret().token("HS256", fmt::format("{{{}}}", claims))), valid)
        << claims;
  }
}

TEST(Jwt, FindsClaims) {
  JwtCache cache;
  const JwtVerifier verifier({.secret = secret});
  const auto token =
      with_secret().token("HS256", R"({"sub":17,"ok":true,"half":0.5,"no":null,"org":{"id":"o1"},
      "roles":["admin"],"https://example.com/app":{"plan":"pro"},"a":{"b":"nested"},"a.b":"whole"})");
  const Claims* claims = cache.verify(verifier, token, now);
  ASSERT_NE(claims, nullptr);
  const std::pair<const char*, std::optional<std::string_view>> cases[] = {
      {"sub", "17"},    {"ok", "true"},       {"half", "0.5"},
      {"no", {}},       {"org", {}},          {"org.id", "o1"},
      {"org.", {}},     {"roles.0", "admin"}, {"https://example.com/app.plan", "pro"},
      {"a.b", "whole"}, {"subject", {}}};
  for (const auto& [name, value] : cases) EXPECT_EQ(claims->find(name), value) << name;
}

TEST(JwtCache, ChecksAReturningTokenOnceButItsTimesAlways) {
  JwtCache cache;
  const JwtVerifier verifier({.secret = secret});
  const auto token = with_secret().token("HS256", R"({"nbf":1000,"exp":1060})");
  EXPECT_EQ(cache.verify(verifier, token, now - 1us), nullptr);
  EXPECT_NE(cache.verify(verifier, token, now), nullptr);
  EXPECT_NE(cache.verify(verifier, token, now + 60s - 1us), nullptr);
  EXPECT_EQ(cache.verify(verifier, token, now + 60s), nullptr);
  EXPECT_EQ(cache.misses(), 1U);
  EXPECT_EQ(cache.verify(verifier, with_other_payload(token), now), nullptr);
  EXPECT_EQ(cache.verify(JwtVerifier({.secret = "changed by a reload"}), token, now), nullptr);
}

TEST(JwtCache, ForgetsTheTokensThatDoNotReturn) {
  JwtCache cache(16 << 10);
  const JwtVerifier verifier({.secret = secret});
  const auto token = [](int user) {
    return with_secret().token("HS256", fmt::format(R"({{"sub":{}}})", user));
  };
  for (int user = 1; user <= 500; ++user) {
    ASSERT_EQ(cache.verify(verifier, token(user), now)->find("sub"), std::to_string(user));
    ASSERT_EQ(cache.verify(verifier, token(0), now)->find("sub"), "0");
  }
  EXPECT_EQ(cache.misses(), 501U);
  EXPECT_NE(cache.verify(verifier, token(1), now), nullptr);
  EXPECT_EQ(cache.misses(), 502U);
}

TEST(Jwks, FollowsARotation) {
  const Issuer before = on_curve();
  const Issuer after = on_curve();
  const auto old_token = before.token("ES256", alice, R"(,"kid":"1")");
  const auto new_token = after.token("ES256", alice, R"(,"kid":"2")");
  const auto old_keys = jwks(before.jwk("P-256", R"(,"kid":"1")"));
  JwtCache cache;
  JwtVerifier verifier(fetched);
  verifier.replace_keys(old_keys);
  EXPECT_NE(cache.verify(verifier, old_token, now), nullptr);
  verifier.replace_keys(old_keys);
  EXPECT_NE(cache.verify(verifier, old_token, now), nullptr);
  EXPECT_EQ(cache.misses(), 1U);

  EXPECT_EQ(cache.verify(verifier, with_other_payload(old_token), now), nullptr);
  EXPECT_FALSE(verifier.take_unknown_key());
  EXPECT_EQ(cache.verify(verifier, new_token, now), nullptr);
  EXPECT_TRUE(verifier.take_unknown_key());
  EXPECT_FALSE(verifier.take_unknown_key());

  verifier.replace_keys(jwks(after.jwk("P-256", R"(,"kid":"2")")));
  EXPECT_NE(cache.verify(verifier, new_token, now), nullptr);
  EXPECT_EQ(cache.verify(verifier, old_token, now), nullptr);
}

TEST(Jwks, KeepsItsKeysWhenADocumentHasNoneToUse) {
  JwtVerifier verifier(fetched);
  const auto good = jwks(R"(7,{"kty":"unheard of"},)" + rsa().jwk(""));
  verifier.replace_keys(good);
  const std::pair<std::string, const char*> cases[] = {
      {"", "not a JWKS"},
      {"<html>", "not a JWKS"},
      {R"({"jwks_uri":"https://issuer.example/keys"})", "jwks_uri"},
      {jwks(""), "empty"},
      {jwks(R"({"kty":"oct","k":"c2VjcmV0"})"), "public key"},
      {jwks(R"({"kty":"EC","crv":"P-256","x":"AQ","y":"AQ"})"), "damaged"},
      {jwks(rsa().jwk("", R"(,"use":"enc")")), "not for signatures"},
      {jwks(rsa().jwk("", R"(,"key_ops":["encrypt"])")), "not for signatures"},
  };
  for (const auto& row : cases) {
    EXPECT_THAT([&] { verifier.replace_keys(row.first); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(row.second)));
  }
  EXPECT_EQ(verifier.jwks(), good);
  EXPECT_TRUE(accepts(verifier, rsa().token("RS256")));
}

}  // namespace
}  // namespace penstock::policy
