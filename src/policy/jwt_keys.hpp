#pragma once

#include <openssl/types.h>
#include <boost/json/object.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::policy::jwt {

/// A key serves only the algorithms of its own kind, so a token cannot have a public key taken for a secret.
enum class KeyKind : std::uint8_t { secret, rsa, p256, p384, p521, secp256k1, edwards };

struct Key {
  KeyKind kind = KeyKind::secret;
  std::shared_ptr<EVP_PKEY> material;
  std::string id;         ///< Empty: tried whatever key a token names.
  std::string algorithm;  ///< Empty: any of its kind.

  [[nodiscard]] bool verifies(std::string_view algorithm_name, std::string_view message,
                              std::string_view signature) const;
};

// Each throws std::invalid_argument unless it finds a key that can be used.
std::vector<Key> keys_from_secret(std::string_view secret);
std::vector<Key> keys_from_pem(std::string_view pem);
std::vector<Key> keys_from_jwks(std::string_view jwks);

std::optional<boost::json::object> parse_object(std::string_view json);
/// Empty unless the member is a string.
std::string_view string_member(const boost::json::object& object, std::string_view name);
/// Whether the member is `wanted`, or an array that holds it.
bool member_lists(const boost::json::object& object, std::string_view name, std::string_view wanted);

}  // namespace penstock::policy::jwt
