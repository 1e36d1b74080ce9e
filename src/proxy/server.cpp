#include "penstock/proxy/server.hpp"

#include <spdlog/spdlog.h>

#include <future>
#include <thread>

#include "penstock/policy/definition.hpp"
#include "worker.hpp"

namespace penstock::proxy {
namespace {

using namespace std::chrono_literals;

/// Keeps from `before` what has not changed, and with it the pooled connections and TLS tickets.
std::shared_ptr<const Prepared> prepare(std::shared_ptr<const config::Config> config,
                                        std::span<const config::Listener> bound, const Prepared& before,
                                        bool reread_files) {
  Prepared next{std::move(config), {}, before.entrances};
  const config::Settings& settings = next.config->settings;
  for (const config::Upstream& upstream : settings.upstreams) {
    const auto found = std::ranges::find(before.upstreams, upstream.name,
                                         [](const auto& old) { return old->settings.name; });
    const auto old = found != before.upstreams.end() ? *found : nullptr;
    const bool unchanged = old && old->settings == upstream && !(reread_files && old->tls);
    next.upstreams.push_back(unchanged ? old : std::make_shared<Upstream>(upstream, old.get()));
  }
  next.has_critical_routes =
      std::ranges::any_of(next.config->policy->definition().routes,
                          [](const auto& route) { return route.priority == policy::Priority::critical; });
  next.entrances.resize(bound.size());
  for (std::size_t at = 0; reread_files && at < bound.size(); ++at) {
    const auto listener =
        std::ranges::find(settings.listeners, bound[at].address, &config::Listener::address);
    if (listener == settings.listeners.end()) continue;
    const auto& certificates = listener->certificates;
    next.entrances[at] = {certificates.empty() ? nullptr : std::make_shared<net::TlsServer>(certificates),
                          listener->proxy_protocol};
  }
  return std::make_shared<const Prepared>(std::move(next));
}

/// Runs `work` on the worker's thread, and waits for it.
void run_on(Worker& worker, std::move_only_function<void()> work) {
  std::packaged_task<void()> task(std::move(work));
  auto done = task.get_future();
  worker.loop().post(std::move(task));
  done.get();
}

}  // namespace

struct Server::State {
  /// The first worker accepts for all, in turn. SO_REUSEPORT would spread few connections unevenly, and let a
  /// second process share the port unnoticed.
  net::Task<> accept(net::Acceptor acceptor, std::size_t entrance) {
    const auto make_room = [this] {
      for (const auto& worker : workers) worker->loop().post([&owner = *worker] { owner.make_room(); });
    };
    for (;;) {
      const net::Acceptor::Accepted accepted = co_await acceptor.accept(make_room);
      Worker& worker = *workers[turn++ % workers.size()];
      ++worker.connections;
      worker.loop().post([&worker, accepted, entrance] { worker.adopt(accepted, entrance); });
    }
  }

  void stop_accepting() {
    run_on(*workers.front(), [this] { accepting.clear(); });
  }

  std::vector<config::Listener> bound;
  std::shared_ptr<const Prepared> prepared;
  std::vector<std::unique_ptr<Worker>> workers;
  std::size_t turn = 0;
  std::vector<net::Task<>> accepting;
  std::vector<std::jthread> threads;
};

Server::Server(std::shared_ptr<const config::Config> config, store::Shared& store, telemetry::Hub& telemetry)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.bound = config->settings.listeners;
  state.prepared = prepare(std::move(config), state.bound, {}, true);
  for (unsigned count = 0; count < state.prepared->config->settings.threads; ++count) {
    state.workers.push_back(std::make_unique<Worker>(state.prepared, store, telemetry.add_recorder()));
  }
  for (const config::Listener& listener : state.bound) {
    const bool shares_port = std::ranges::count(state.bound, listener.address.port,
                                                [](const auto& other) { return other.address.port; }) > 1;
    net::Acceptor acceptor(state.workers.front()->loop(), listener.address, shares_port);
    state.accepting.push_back(state.accept(std::move(acceptor), state.accepting.size()));
  }
  for (const auto& worker : state.workers) state.threads.emplace_back(&Worker::run, worker.get());
}

Server::~Server() {
  state_->stop_accepting();
  for (const auto& worker : state_->workers) worker->loop().post([&owner = *worker] { owner.stop(); });
}

void Server::apply(std::shared_ptr<const config::Config> config, bool reread_files) {
  // The old one is freed here, where no request waits for that.
  const auto old = std::exchange(state_->prepared,
                                 prepare(std::move(config), state_->bound, *state_->prepared, reread_files));
  for (const auto& worker : state_->workers) run_on(*worker, [&] { worker->apply(state_->prepared); });
}

net::Task<> Server::drain(net::Loop& loop) {
  const auto deadline = Clock::now() + state_->prepared->config->settings.timeouts.drain;
  state_->stop_accepting();
  for (const auto& worker : state_->workers) run_on(*worker, [&] { worker->drain(); });
  for (;;) {
    std::size_t open = 0;
    for (const auto& worker : state_->workers) open += worker->connections;
    if (open == 0) break;
    if (Clock::now() >= deadline) {
      spdlog::warn("timeouts.drain has passed; cutting off {} connections", open);
      break;
    }
    co_await loop.sleep(10ms);
  }
}

std::vector<UpstreamStatus> Server::upstreams() const {
  std::vector<UpstreamStatus> all;
  for (const auto& upstream : state_->prepared->upstreams) {
    const auto down =
        std::ranges::count_if(upstream->server_down, [](const auto& is_down) { return is_down.load(); });
    all.push_back({upstream->settings.name, *upstream->in_flight, upstream->server_down.size(),
                   static_cast<std::size_t>(down)});
  }
  return all;
}

}  // namespace penstock::proxy
