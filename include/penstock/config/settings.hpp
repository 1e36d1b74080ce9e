#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "penstock/base/address.hpp"
#include "penstock/base/time.hpp"
#include "penstock/base/tls_options.hpp"
#include "penstock/limit/rule.hpp"

namespace penstock::config {

struct Listener {
  HostPort address;                       ///< The host is an IP address.
  std::vector<Certificate> certificates;  ///< Empty: plain HTTP. Chosen by SNI; the first is the default.
  bool proxy_protocol = false;

  bool operator==(const Listener&) const = default;
};

struct UpstreamServer {
  HostPort address;
  bool tls = false;

  bool operator==(const UpstreamServer&) const = default;
};

struct Upstream {
  /// `automatic` sends the client's Host to an http:// server, and its own name to an https:// one.
  enum class Host : std::uint8_t { automatic, client, server, fixed };

  std::string name;  ///< For a bare URL, the URL.
  std::vector<UpstreamServer> servers;
  std::int64_t max_in_flight = 0;  ///< Per instance. Zero: no bound.
  Micros connect_timeout = std::chrono::seconds(5);
  Micros timeout = std::chrono::minutes(10);  ///< The longest silence, not the whole answer.
  Host host = Host::automatic;
  std::string fixed_host;
  TlsOptions tls;

  bool operator==(const Upstream&) const = default;
};

struct Timeouts {
  Micros head = std::chrono::seconds(30);   ///< For a whole request head, and for a handshake.
  Micros body = std::chrono::seconds(60);   ///< Silence within a request body.
  Micros send = std::chrono::seconds(60);   ///< A client that reads nothing.
  Micros idle = std::chrono::seconds(75);   ///< Between requests.
  Micros tunnel = std::chrono::hours(1);    ///< Silence in both directions after an upgrade.
  Micros drain = std::chrono::seconds(25);  ///< For running requests after SIGTERM.
};

struct RedisServer {
  HostPort address;
  bool tls = false;
  std::string user;
  std::string password;
  int database = 0;

  bool operator==(const RedisServer&) const = default;
};

struct Store {
  enum class Kind : std::uint8_t { memory, redis, cluster, sentinel };

  Kind kind = Kind::memory;
  std::vector<RedisServer> servers;  ///< The Redis, the Cluster's seeds, or the sentinels.
  std::string sentinel_name;
  RedisServer primary;  ///< With Sentinel: how to log in to the primary. Its address is unused.
  TlsOptions tls;
  std::string prefix = "penstock";
  Micros timeout = std::chrono::milliseconds(250);
  Micros lease = std::chrono::seconds(15);  ///< How long a dead instance's `in_flight` slots stay taken.
  limit::OnFailure on_failure = limit::OnFailure::local;

  bool operator==(const Store&) const = default;
};

struct Dialects {
  bool ietf = true;
  bool ietf_06 = false;
  bool x_ratelimit = true;
};

struct Cors {
  std::vector<std::string> origins;  ///< Lower case, or `*`. Empty: off.
  bool credentials = false;
};

struct Log {
  std::string level = "info";  ///< debug, info, warn or error.
  std::string access;          ///< Empty, `stdout` or a path.
};

struct Admin {
  std::optional<HostPort> listen;
  std::string token;
};

enum class Mode : std::uint8_t { proxy, decide };

/// All of a configuration but its policy.
struct Settings {
  Mode mode = Mode::proxy;
  std::vector<Listener> listeners;
  unsigned threads = 1;
  std::size_t max_keys = 1'000'000;
  Dialects headers;
  Cors cors;
  Timeouts timeouts;
  Log log;
  Admin admin;
  Store store;
  std::vector<Upstream> upstreams;
};

}  // namespace penstock::config
