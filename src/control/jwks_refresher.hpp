#pragma once

#include <memory>

#include "penstock/control/status.hpp"
#include "penstock/net/loop.hpp"
#include "penstock/policy/jwt.hpp"

namespace penstock::control {

/// Keeps a verifier supplied with the keys at its `jwks_url`. A failed fetch leaves the old keys in force.
class JwksRefresher {
 public:
  JwksRefresher(net::Loop& loop, JwksStatus& status) : loop_(loop), status_(status) {}

  /// Gives a verifier that is not in use yet its first keys: its predecessor's, or those of one fetch.
  net::Task<> prepare(std::shared_ptr<policy::JwtVerifier> verifier);
  /// Refreshes this verifier from now on. It may be null, or have no `jwks_url`.
  void follow(std::shared_ptr<policy::JwtVerifier> verifier);

 private:
  net::Task<> refresh_forever();
  net::Task<> fetch(policy::JwtVerifier& verifier);

  net::Loop& loop_;
  JwksStatus& status_;
  std::shared_ptr<policy::JwtVerifier> verifier_;
  Clock::time_point last_fetch_;
  Clock::time_point next_early_fetch_;
  unsigned failures_in_a_row_ = 0;
  net::Task<> refreshing_;
};

}  // namespace penstock::control
