#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "penstock/base/time.hpp"

namespace penstock::policy {

/// One of `secret`, `public_key` and `jwks_url` is set.
struct JwtOptions {
  std::string secret;
  std::string public_key;  ///< PEM text.
  std::string jwks_url;
  std::string jwks_ca;  ///< A PEM file to trust for `jwks_url`.
  Micros jwks_refresh = std::chrono::minutes(5);
  std::string issuer;
  std::vector<std::string> audiences;
  Micros leeway{};

  bool operator==(const JwtOptions&) const = default;
};

/// The payload of a token whose signature holds.
class Claims {
 public:
  /// A string, number or boolean claim as text. Dots in `name` also reach into objects.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const;
};

/// Checks tokens. Safe to share between threads.
class JwtVerifier {
 public:
  /// Throws std::invalid_argument if the key cannot be used.
  explicit JwtVerifier(JwtOptions options);

  [[nodiscard]] const JwtOptions& options() const;
  /// Takes the keys of a JWKS document. Throws std::invalid_argument, and keeps the old keys, if it has none.
  void replace_keys(std::string_view jwks);
};

/// Remembers verified tokens, so that a returning one costs a lookup. One per thread.
class JwtCache {
 public:
  /// Null unless signature, times, issuer and audience are valid. Good until the next call.
  const Claims* verify(const JwtVerifier& verifier, std::string_view token, Time now);
};

}  // namespace penstock::policy
