#pragma once

#include <optional>
#include <string>

#include "penstock/policy/consumers.hpp"
#include "penstock/policy/definition.hpp"
#include "request_reader.hpp"

namespace penstock::policy {

/// Who sent a request, beyond its address.
struct Identity {
  std::optional<KeyHash> key;
  Value user;
  const Claims* claims = nullptr;
  const Consumer* consumer = nullptr;
  std::uint32_t plan = 0;
};

/// Finds the key, user, consumer and plan of requests.
class IdentityFinder {
 public:
  /// The identity lasts until the next call.
  Identity find(const Policy& policy, const Request& request, const Address& client, RequestReader& reader,
                Trace* trace);

 private:
  void find_user(const UserSource& source, const Request& request, RequestReader& reader, Identity& identity,
                 Trace* trace);

  JwtCache tokens_;
};

}  // namespace penstock::policy
