#pragma once

#include "penstock/net/loop.hpp"
#include "penstock/net/result.hpp"
#include "penstock/policy/jwt.hpp"

namespace penstock::control {

/// Gives the verifier the keys at its `jwks_url`. After a failure it keeps those that it had.
net::Task<net::Result<>> fetch_keys(net::Loop& loop, policy::JwtVerifier& verifier, Micros timeout);

}  // namespace penstock::control
