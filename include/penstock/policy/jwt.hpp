#pragma once

#include <cstdint>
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
  std::string public_key;  ///< PEM text: one or more public keys or certificates.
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
  /// A string, number or boolean claim as text. Dots in `name` also reach into objects and arrays.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const;

  std::string key;
  std::optional<std::string> text;
  std::vector<Claims> members;
};

/// Checks tokens. Safe to share between threads.
class JwtVerifier {
 public:
  /// Throws std::invalid_argument if the key cannot be used.
  explicit JwtVerifier(JwtOptions options);
  ~JwtVerifier();

  [[nodiscard]] const JwtOptions& options() const;
  /// Takes the keys of a JWKS document. Throws std::invalid_argument, and keeps the old keys, if it has none.
  void replace_keys(std::string_view jwks);
  /// The JWKS document in force, to hand to this verifier's successor. Empty until there is one.
  [[nodiscard]] std::string jwks() const;
  /// Whether, since the last call, a token has named a key that the JWKS lacks. Any client can cause that,
  /// so the caller must space out its fetches.
  [[nodiscard]] bool take_unknown_key();

 private:
  friend class JwtCache;
  struct State;
  std::unique_ptr<State> state_;
};

/// Remembers verified tokens, so that a returning one costs a lookup. One per thread.
class JwtCache {
 public:
  /// Holds about `max_bytes` at most, and forgets first the tokens that have not returned.
  explicit JwtCache(std::size_t max_bytes);
  JwtCache();
  ~JwtCache();

  /// Null unless signature, times, issuer and audience are valid. Good until the next call.
  const Claims* verify(const JwtVerifier& verifier, std::string_view token, Time now);
  /// After verify() has given null: why there is no user, as `explain` says it.
  [[nodiscard]] std::string_view flaw() const;
  /// How many tokens were not found here, and so were read and checked.
  [[nodiscard]] std::uint64_t misses() const;

 private:
  struct Entries;
  std::unique_ptr<Entries> entries_;
};

}  // namespace penstock::policy
