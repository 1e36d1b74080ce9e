#include "worker.hpp"

#include <spdlog/spdlog.h>

#include "penstock/net/proxy_protocol.hpp"

namespace penstock::proxy {

using namespace std::chrono_literals;

Worker::Client::Client(Worker& owner, net::Acceptor::Accepted accepted)
    : worker(owner),
      connection{net::Stream(owner.loop_, accepted.descriptor)},
      peer{accepted.peer},
      since(owner.tick_) {
  worker.waiting_.push_back(*this);
  worker.services_.recorder.connection_opened();
}

Worker::Client::~Client() {
  worker.services_.recorder.connection_closed();
  --worker.connections;
}

void Worker::Client::enter(Phase next) {
  if (next == Phase::serving || phase == Phase::serving) {
    unlink();
    (next == Phase::serving ? worker.serving_ : worker.waiting_).push_back(*this);
  }
  phase = next;
  since = worker.tick_;
}

Worker::Worker(std::shared_ptr<const Prepared> prepared, store::Shared& store, telemetry::Recorder& recorder)
    : store_(loop_, store), services_{loop_, store_, recorder} {
  apply(std::move(prepared));
}

void Worker::run() {
  const auto housekeeping = keep_house();
  loop_.run();
}

void Worker::apply(std::shared_ptr<const Prepared> prepared) {
  auto next = std::make_shared<Generation>(std::move(prepared));
  const auto& before = services_.generation ? services_.generation->pools : next->pools;
  for (const auto& upstream : next->prepared->upstreams) {
    const auto kept = std::ranges::find(before, upstream, &Pool::upstream);
    next->pools.push_back(kept != before.end() ? *kept : std::make_shared<Pool>(loop_, upstream));
  }
  services_.generation = std::move(next);
}

void Worker::adopt(net::Acceptor::Accepted accepted, std::size_t entrance) {
  sessions_.add(attend(accepted, entrance));
}

net::Task<> Worker::attend(net::Acceptor::Accepted accepted, std::size_t entrance) {
  Client client(*this, accepted);
  bool open = co_await greet(client, services_.generation->prepared->entrances[entrance]);
  client.peer.text = client.peer.address.text();
  while (open) {
    const config::Timeouts& timeouts = services_.generation->settings.timeouts;
    open = co_await http::await_request(client.connection,
                                        client.phase == Phase::fresh ? timeouts.head : timeouts.idle);
    if (!open) break;
    const http::Trouble trouble = co_await begin_request(client);
    if (trouble == http::Trouble::closed) break;

    Exchange& exchange = *client.exchange;
    if (draining_) exchange.incoming().close_afterwards();
    client.enter(Phase::serving);
    co_await exchange.serve(trouble, client.peer);
    exchange.conclude();
    client.enter(Phase::finishing);
    open = co_await exchange.incoming().finish();

    client.enter(Phase::idle);
    if (!exchange.is_bloated()) spare_exchanges_.give(std::move(client.exchange));
    client.exchange.reset();
  }
}

net::Task<bool> Worker::greet(Client& client, Entrance entrance) {
  const Micros timeout = services_.generation->settings.timeouts.head;
  net::Stream& stream = client.connection.stream;
  if (entrance.proxy_protocol) {
    if (!services_.generation->policy.trusts(client.peer.address)) {
      static std::atomic_flag warned;
      if (!warned.test_and_set()) {
        spdlog::warn("closing a PROXY protocol connection from {}; add the load balancer to trusted_proxies",
                     client.peer.address.text());
      }
      co_return false;
    }
    const net::ProxyHeader header = co_await net::read_proxy_header(stream, timeout);
    if (header.state != net::ProxyHeader::State::complete) co_return false;
    client.peer.address = header.source.value_or(client.peer.address);
  }
  if (!entrance.tls) co_return true;
  client.peer.tls = true;
  const auto shaken = co_await stream.handshake(entrance.tls->session(), timeout);
  if (!shaken) spdlog::debug("client {}: {}", client.peer.address.text(), shaken.error().cause);
  co_return shaken.has_value();
}

net::Task<http::Trouble> Worker::begin_request(Client& client) {
  client.exchange = spare_exchanges_.take();
  if (!client.exchange) client.exchange = std::make_unique<Exchange>(services_);
  client.enter(Phase::reading);
  const config::Timeouts& timeouts = services_.generation->settings.timeouts;
  return client.exchange->incoming().read_head(client.connection,
                                               {timeouts.head, timeouts.body, timeouts.send});
}

net::Task<> Worker::keep_house() {
  for (unsigned round = 0;; ++round) {
    co_await loop_.sleep(100ms);
    tick_ = Clock::now();
    services_.recorder.flush();
    if (round % 2 == 0) {
      for (Client& client : serving_) client.exchange->check_client(tick_);
    }
    if (round % 10 == 0) {
      for (const auto& pool : services_.generation->pools) pool->prune(tick_);
    }
    if (draining_) {
      // Closing a connection that is in steady use would race with its next request.
      close_waiting(Phase::idle, 250ms);
      close_waiting(Phase::fresh, 1s);
    }
  }
}

void Worker::make_room() {
  for (const Phase phase : {Phase::fresh, Phase::reading, Phase::finishing}) close_waiting(phase, 2s);
  close_waiting(Phase::idle, 10s);
}

void Worker::close_waiting(Phase phase, Micros longer_than) {
  for (Client& client : waiting_) {
    if (client.phase == phase && tick_ - client.since > longer_than) client.connection.stream.abort();
  }
}

void Worker::drain() {
  draining_ = true;
  for (Client& client : serving_) client.exchange->incoming().close_afterwards();
}

net::Task<> Worker::wind_up() {
  drain();
  // The store writes into the tickets that it has been asked about.
  while (services_.asking_store > 0) co_await loop_.sleep(5ms);
  for (Client& client : serving_) client.exchange->incoming().cut_off();
  sessions_.cancel();
  co_await store_.flush();
  services_.recorder.flush();
  loop_.stop();
}

}  // namespace penstock::proxy
