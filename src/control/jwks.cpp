#include "penstock/control/jwks.hpp"

#include "penstock/http/simple.hpp"

namespace penstock::control {

net::Task<net::Result<>> fetch_keys(net::Loop& loop, policy::JwtVerifier& verifier, Micros timeout) {
  const policy::JwtOptions& options = verifier.options();
  const auto jwks =
      co_await http::fetch(loop, options.jwks_url, {.tls = {.ca = options.jwks_ca}, .timeout = timeout});
  if (!jwks) co_return std::unexpected(jwks.error());
  try {
    verifier.replace_keys(*jwks);
    co_return {};
  } catch (const std::invalid_argument& fault) {
    co_return net::fail(fault.what());
  }
}

}  // namespace penstock::control
