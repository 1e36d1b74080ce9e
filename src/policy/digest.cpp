// The EVP interface allocates on every use, which costs more than hashing an identity does.
#define OPENSSL_SUPPRESS_DEPRECATED

#include "penstock/policy/digest.hpp"

#include <boost/algorithm/hex.hpp>
#include <boost/endian/conversion.hpp>

namespace penstock::policy {
namespace {

constexpr std::string_view hashed_prefix = "sha256:";

SHA256_CTX started(std::string_view bytes = {}) {
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, bytes.data(), bytes.size());
  return context;
}

KeyHash finished(SHA256_CTX context, std::string_view bytes) {
  KeyHash hash;
  SHA256_Update(&context, bytes.data(), bytes.size());
  SHA256_Final(reinterpret_cast<unsigned char*>(hash.data()), &context);
  return hash;
}

/// The state of HMAC after its padded key (RFC 2104).
SHA256_CTX keyed(std::string_view secret, char pad) {
  std::string block(secret);
  if (block.size() > SHA256_CBLOCK) block.assign(hash_key(secret).data(), sizeof(KeyHash));
  block.resize(SHA256_CBLOCK);
  for (char& byte : block) byte ^= pad;
  return started(block);
}

}  // namespace

KeyHash hash_key(std::string_view key) { return finished(started(), key); }

std::optional<KeyHash> parse_key(std::string_view written) {
  if (!istarts_with(written, hashed_prefix)) return hash_key(written);
  const auto digits = written.substr(hashed_prefix.size());
  KeyHash key;
  if (digits.size() != 2 * key.size() ||
      !std::ranges::all_of(digits, [](unsigned char c) { return isxdigit(c); })) {
    return std::nullopt;
  }
  boost::algorithm::unhex(digits.begin(), digits.end(), key.begin());
  return key;
}

std::string key_text(const KeyHash& key) {
  std::string text(hashed_prefix);
  boost::algorithm::hex_lower(key.begin(), key.end(), std::back_inserter(text));
  return text;
}

void Identifier::add(Tag tag, std::string_view value) {
  std::array<unsigned char, 5> head{static_cast<unsigned char>(tag)};
  boost::endian::store_big_u32(&head[1], static_cast<std::uint32_t>(value.size()));
  bytes_.append(reinterpret_cast<const char*>(head.data()), head.size()).append(value);
}

void Identifier::add(const Address& address) {
  const std::string_view all(reinterpret_cast<const char*>(address.bytes.data()), address.bytes.size());
  add(Tag::address, address.is_v4() ? all.substr(12) : all.substr(0, 8));
}

Digester::Digester(std::string_view secret) : inner_(secret.empty() ? started() : keyed(secret, 0x36)) {
  if (!secret.empty()) outer_ = keyed(secret, 0x5c);
}

limit::Digest Digester::digest(const Identifier& identifier) const {
  KeyHash hash = finished(inner_, identifier.bytes());
  if (outer_) hash = finished(*outer_, {hash.data(), hash.size()});
  limit::Digest digest;
  std::copy_n(hash.begin(), digest.bytes.size(), digest.bytes.begin());
  return digest;
}

}  // namespace penstock::policy
