#include "upstream_pool.hpp"

#include <spdlog/spdlog.h>

namespace penstock::proxy {
namespace {

using namespace std::chrono_literals;

constexpr Micros left_out_for = 5s;
constexpr Micros names_last = 5s;
constexpr Micros names_last_when_failing = 200ms;
/// Shorter than the minute after which many load balancers drop a connection without a word.
constexpr Micros longest_idle = 30s;
constexpr std::size_t most_idle = 1024;
/// A connection that carried an answer this recently is not worth a system call to check.
constexpr Micros surely_open = 20ms;
constexpr int most_connect_timeouts = 3;

net::Stream take_idle(Endpoint& endpoint, Pool::Reuse reuse, Clock::time_point now) {
  while (reuse != Pool::Reuse::never && !endpoint.idle.empty()) {
    Endpoint::Idle idle = std::move(endpoint.idle.back());
    endpoint.idle.pop_back();
    const bool trusted = reuse == Pool::Reuse::likely_open && now - idle.since < surely_open;
    if ((trusted && !idle.stream.has_unread()) || idle.stream.is_quiet()) return std::move(idle.stream);
  }
  return {};
}

}  // namespace

Upstream::Upstream(const config::Upstream& given, const Upstream* before)
    : settings(given),
      in_flight(before != nullptr ? before->in_flight : std::make_shared<std::atomic<std::int64_t>>()),
      server_down(given.servers.size()) {
  if (std::ranges::any_of(settings.servers, &config::UpstreamServer::tls)) tls.emplace(settings.tls);
}

bool Upstream::enter(policy::Priority priority, bool keep_some_for_critical) {
  const std::int64_t all = settings.max_in_flight;
  std::int64_t kept = 0;
  if (priority != policy::Priority::critical && keep_some_for_critical) kept += (all + 9) / 10;
  if (priority == policy::Priority::low) kept += (all + 4) / 5;
  const std::int64_t most = std::max<std::int64_t>(all - kept, 1);
  for (std::int64_t running = in_flight->load(std::memory_order_relaxed); running < most;) {
    if (in_flight->compare_exchange_weak(running, running + 1, std::memory_order_relaxed)) return true;
  }
  return false;
}

Pool::Pool(net::Loop& loop, std::shared_ptr<Upstream> upstream)
    : loop_(loop), upstream_(std::move(upstream)), resolved_(loop) {
  const auto& servers = upstream_->settings.servers;
  resolve_failures_.resize(servers.size());
  for (std::size_t server = 0; server < servers.size(); ++server) {
    if (const auto address = Address::parse(servers[server].address.host)) {
      set_addresses(server, {*address});
    } else {
      named_servers_.push_back(server);
    }
  }
}

net::Task<net::Result<Link>> Pool::acquire(Reuse reuse, Clock::time_point now) {
  refresh_if_older(names_last, now);
  auto endpoint = choose({}, now);
  net::Stream idle = endpoint ? take_idle(*endpoint, reuse, now) : net::Stream();
  if (!idle) return connect(std::move(endpoint), now);
  return net::Task<net::Result<Link>>::ready(Link{{std::move(idle)}, std::move(endpoint), true});
}

/// Tries `endpoint`, if there is one, and then the others.
net::Task<net::Result<Link>> Pool::connect(std::shared_ptr<Endpoint> endpoint, Clock::time_point now) {
  const auto deadline = now + most_connect_timeouts * upstream_->settings.connect_timeout;
  net::Failure last;
  Endpoints tried;
  for (bool looked_again = false; now < deadline; now = Clock::now()) {
    if (!endpoint) endpoint = choose(tried, now);
    if (!endpoint) {
      // Every address has failed, perhaps because the name has moved.
      if (!std::exchange(looked_again, true)) refresh_if_older(names_last_when_failing, now);
      if (refreshing_.running()) {
        co_await resolved_.wait(time_until(deadline));
        continue;
      }
      break;
    }

    auto opened = co_await open(*endpoint);
    if (opened) co_return Link{{std::move(*opened)}, std::move(endpoint)};
    last = opened.error();
    note_failure(*endpoint, last.cause, true);
    tried.push_back(std::exchange(endpoint, nullptr));
  }
  co_return std::unexpected(last);
}

/// The next healthy endpoint in turn. With none, one that is left out is better than no try at all.
std::shared_ptr<Endpoint> Pool::choose(const Endpoints& tried, Clock::time_point now) {
  const std::shared_ptr<Endpoint>* left_out = nullptr;
  for (std::size_t step = 0; step < endpoints_.size(); ++step) {
    if (turn_ >= endpoints_.size()) turn_ = 0;
    const auto& endpoint = endpoints_[turn_++];
    if (std::ranges::contains(tried, endpoint)) continue;
    if (!endpoint->failing) return endpoint;
    if (now >= endpoint->next_try) {
      endpoint->next_try = now + left_out_for;  // One request finds out for all.
      return endpoint;
    }
    if (left_out == nullptr || endpoint->next_try < (*left_out)->next_try) left_out = &endpoint;
  }
  return left_out != nullptr ? *left_out : nullptr;
}

net::Task<net::Result<net::Stream>> Pool::open(const Endpoint& endpoint) {
  const config::UpstreamServer& server = upstream_->settings.servers[endpoint.server];
  const net::TlsClient* const tls = server.tls ? &*upstream_->tls : nullptr;
  return net::connect(loop_, endpoint.address, server.address, tls, upstream_->settings.connect_timeout);
}

void Pool::release(Link link, Clock::time_point now) {
  auto& idle = link.endpoint->idle;
  // Bytes behind a complete response are no answer to any request.
  if (!link.connection.input.empty() || idle.size() == most_idle) return;
  idle.push_back({std::move(link.connection.stream), now});
}

void Pool::note_answer(Endpoint& endpoint) {
  if (!std::exchange(endpoint.failing, false)) return;
  publish_health(endpoint.server);
}

void Pool::note_failure(Endpoint& endpoint, std::string_view cause, bool leave_out) {
  const auto now = Clock::now();
  if (leave_out) {
    endpoint.failing = true;
    endpoint.next_try = now + left_out_for;
    publish_health(endpoint.server);
  }
  if (now >= endpoint.next_warning || cause != endpoint.last_cause) {
    endpoint.next_warning = now + 1s;
    endpoint.last_cause = cause;
    spdlog::warn("upstream {}: {}: {}", upstream_->settings.name,
                 upstream_->settings.servers[endpoint.server].address.text(), cause);
  }
}

void Pool::publish_health(std::size_t server) {
  upstream_->server_down[server] = std::ranges::none_of(
      endpoints_, [&](const auto& endpoint) { return endpoint->server == server && !endpoint->failing; });
}

void Pool::prune(Clock::time_point now) {
  for (const auto& endpoint : endpoints_) {
    auto& idle = endpoint->idle;
    while (!idle.empty() && (now - idle.front().since > longest_idle || !idle.front().stream.is_quiet())) {
      idle.pop_front();
    }
  }
}

void Pool::refresh_if_older(Micros age, Clock::time_point now) {
  if (named_servers_.empty() || refreshing_.running() || (refreshed_at_ && now - *refreshed_at_ < age))
    return;
  refreshing_ = refresh();
}

/// A name that fails to resolve keeps the addresses that it had.
net::Task<> Pool::refresh() {
  const config::Upstream& settings = upstream_->settings;
  for (const std::size_t server : named_servers_) {
    const auto found =
        co_await net::resolve(loop_, settings.servers[server].address.host, settings.connect_timeout);
    if (found) {
      set_addresses(server, *found);
    } else if (found.error().cause != resolve_failures_[server]) {
      spdlog::warn("upstream {}: {}", settings.name, found.error().cause);
    }
    resolve_failures_[server] = found ? "" : found.error().cause;
    publish_health(server);
    resolved_.notify();
  }
  refreshed_at_ = Clock::now();
}

void Pool::set_addresses(std::size_t server, const std::vector<Address>& addresses) {
  std::erase_if(endpoints_, [&](const auto& endpoint) {
    return endpoint->server == server && !std::ranges::contains(addresses, endpoint->address);
  });
  for (const Address& address : addresses) {
    const auto is_it = [&](const auto& endpoint) {
      return endpoint->server == server && endpoint->address == address;
    };
    if (std::ranges::none_of(endpoints_, is_it))
      endpoints_.push_back(std::make_shared<Endpoint>(Endpoint{server, address}));
  }
}

}  // namespace penstock::proxy
