#pragma once

#include "penstock/config/config.hpp"
#include "upstream_pool.hpp"

namespace penstock::proxy {

/// How connections on one listening address begin.
struct Entrance {
  std::shared_ptr<const net::TlsServer> tls;
  bool proxy_protocol = false;
};

/// A configuration with its certificates loaded. Shared by all threads.
struct Prepared {
  std::shared_ptr<const config::Config> config;
  std::vector<std::shared_ptr<Upstream>> upstreams;
  std::vector<Entrance> entrances;  ///< In the order in which the addresses were bound.
  bool has_critical_routes = false;
};

/// One thread's side of a configuration. A request keeps the one that it began under.
struct Generation {
  std::shared_ptr<const Prepared> prepared;
  const config::Settings& settings = prepared->config->settings;
  const policy::Policy& policy = *prepared->config->policy;
  std::vector<std::shared_ptr<Pool>> pools;
};

}  // namespace penstock::proxy
