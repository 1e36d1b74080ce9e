#pragma once

#include <openssl/sha.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "penstock/policy/policy.hpp"

namespace penstock::policy {

KeyHash hash_key(std::string_view key);
/// A key as an operator writes it: itself, or `sha256:` and 64 hex digits. None if those are malformed.
std::optional<KeyHash> parse_key(std::string_view written);
/// `sha256:` and 64 hex digits.
std::string key_text(const KeyHash& key);

/// The type of one part of a client's identity. The values name stored counters, so they never change.
enum class Tag : char {
  address = 'a',
  api_key = 'k',
  user = 'u',
  consumer = 'c',
  global = 'g',
  route = 'r',
  header = 'h',
  query = 'q',
  cookie = 'o',
  path = 'p',
  claim = 'j',
  body = 'b',
  preflight = 'f',
};

/// The tag of a part's own value.
constexpr Tag tag_of(Part::Kind kind) {
  // In the order of Part::Kind.
  constexpr std::array tags{Tag::address, Tag::api_key, Tag::user,   Tag::consumer, Tag::global, Tag::route,
                            Tag::header,  Tag::query,   Tag::cookie, Tag::path,     Tag::claim,  Tag::body};
  return tags[std::to_underlying(kind)];
}

/// What a digest is made of: for each part its tag, its length in four big-endian bytes, and its bytes.
class Identifier {
 public:
  void clear() { bytes_.clear(); }
  void add(Tag tag, std::string_view value);
  /// The four bytes of an IPv4 address, or the first eight of an IPv6 one.
  void add(const Address& address);
  void add(const KeyHash& key) { add(Tag::api_key, {key.data(), key.size()}); }

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// The first 128 bits of SHA-256, or of HMAC-SHA-256 given a secret.
class Digester {
 public:
  Digester() : Digester(std::string_view()) {}
  explicit Digester(std::string_view secret);

  [[nodiscard]] limit::Digest digest(const Identifier& identifier) const;

 private:
  SHA256_CTX inner_{};
  std::optional<SHA256_CTX> outer_;
};

}  // namespace penstock::policy
