#pragma once

#include <atomic>
#include <deque>

#include "penstock/config/settings.hpp"
#include "penstock/http/reader.hpp"
#include "penstock/policy/route.hpp"

namespace penstock::proxy {

/// What all threads know of an upstream.
struct Upstream {
  /// Throws std::runtime_error if a TLS file cannot be used. Requests that run on `before` still count.
  Upstream(const config::Upstream& given, const Upstream* before);

  /// Takes one of the `max_in_flight` places, unless those left are kept for higher priorities.
  bool enter(policy::Priority priority, bool keep_some_for_critical);
  void leave() { in_flight->fetch_sub(1, std::memory_order_relaxed); }

  config::Upstream settings;
  std::optional<net::TlsClient> tls;
  std::shared_ptr<std::atomic<std::int64_t>> in_flight;
  std::vector<std::atomic<bool>> server_down;
};

/// One address of one of an upstream's servers.
struct Endpoint {
  struct Idle {
    net::Stream stream;
    Clock::time_point since;
  };

  std::size_t server = 0;
  Address address;
  std::deque<Idle> idle;
  bool failing = false;
  Clock::time_point next_try;
  Clock::time_point next_warning;
  std::string last_cause;
};

/// A connection that one request has to itself.
struct Link {
  http::Connection connection;
  std::shared_ptr<Endpoint> endpoint;
  bool reused = false;
};

/// One thread's connections to an upstream. It balances, leaves out what fails, and follows names that move.
class Pool {
 public:
  enum class Reuse : std::uint8_t { likely_open, checked_open, never };

  Pool(net::Loop& loop, std::shared_ptr<Upstream> upstream);

  /// The cause of a failure is logged here.
  net::Task<net::Result<Link>> acquire(Reuse reuse, Clock::time_point now);
  /// Takes back a connection whose request and response both ended.
  void release(Link link, Clock::time_point now);
  void note_answer(Endpoint& endpoint);
  void note_failure(Endpoint& endpoint, std::string_view cause, bool leave_out);
  /// Closes idle connections that are old, or that the server has closed.
  void prune(Clock::time_point now);

  [[nodiscard]] const std::shared_ptr<Upstream>& upstream() const { return upstream_; }
  [[nodiscard]] bool has_several_endpoints() const { return endpoints_.size() > 1; }

 private:
  using Endpoints = std::vector<std::shared_ptr<Endpoint>>;

  std::shared_ptr<Endpoint> choose(const Endpoints& tried, Clock::time_point now);
  net::Task<net::Result<Link>> connect(std::shared_ptr<Endpoint> endpoint, Clock::time_point now);
  net::Task<net::Result<net::Stream>> open(const Endpoint& endpoint);
  void refresh_if_older(Micros age, Clock::time_point now);
  net::Task<> refresh();
  void set_addresses(std::size_t server, const std::vector<Address>& addresses);
  void publish_health(std::size_t server);

  net::Loop& loop_;
  std::shared_ptr<Upstream> upstream_;
  Endpoints endpoints_;
  std::size_t turn_ = 0;
  std::vector<std::size_t> named_servers_;
  std::vector<std::string> resolve_failures_;
  std::optional<Clock::time_point> refreshed_at_;
  net::Event resolved_;
  net::Task<> refreshing_;
};

}  // namespace penstock::proxy
