#include "penstock/redis/directory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "penstock/base/text.hpp"

namespace penstock::redis {
namespace {

using namespace std::chrono_literals;
using Kind = config::Store::Kind;

constexpr Micros least_pause = 100ms;
/// An old primary takes writes for some seconds after a failover, and nothing else tells us of that.
constexpr Micros sentinel_interval = 1s;
/// A Cluster tells us by MOVED.
constexpr Micros cluster_interval = 10s;

bool is_slot(const Reply& reply) {
  return reply.type == Reply::Type::integer && reply.integer >= 0 && std::cmp_less(reply.integer, slot_count);
}

}  // namespace

Directory::Directory(net::Loop& loop, const config::Store& settings, const net::TlsClient* tls)
    : loop_(loop),
      settings_(settings),
      tls_(tls),
      addresses_(1),
      owners_(settings.kind == Kind::cluster ? slot_count : 1, nobody),
      sources_(settings.servers),
      doubt_raised_(loop),
      attempted_(loop) {
  slots_held_.push_back(owners_.size());
  if (settings.kind == Kind::redis) {
    set_owner(0, node_at(settings.servers.front().address));
  } else {
    follower_ = follow();
  }
}

config::RedisServer Directory::server(Node node) const {
  config::RedisServer server =
      settings_.kind == Kind::sentinel ? settings_.primary : settings_.servers.front();
  server.address = addresses_[node];
  return server;
}

Directory::Node Directory::node_at(const HostPort& address) {
  const auto node =
      static_cast<Node>(std::find(addresses_.begin() + 1, addresses_.end(), address) - addresses_.begin());
  if (node == addresses_.size()) {
    addresses_.push_back(address);
    slots_held_.push_back(0);
  }
  return node;
}

void Directory::set_owner(std::size_t slot, Node node) {
  --slots_held_[owners_[slot]];
  owners_[slot] = node;
  ++slots_held_[node];
}

void Directory::assign(std::uint16_t slot, Node node) {
  set_owner(slot, node);
  doubt();
}

void Directory::doubt() {
  doubted_ = true;
  doubt_raised_.notify();
}

void Directory::report_failing(Node node) {
  failing_ = node;
  doubt();
}

net::Task<Failure> Directory::why_unknown(Micros timeout) {
  if (!outcome_) co_await attempted_.wait(timeout);
  if (!outcome_) co_return Failure{"timed out looking for the primary"};
  co_return *outcome_ ? *outcome_ : Failure{"some slots of the Cluster have no primary"};
}

net::Task<> Directory::follow() {
  for (;;) {
    doubted_ = false;
    Failure outcome;
    for (std::size_t tried = 0; tried < sources_.size(); ++tried) {
      Failure failure = co_await ask(sources_.front());
      if (failure) failure.cause = sources_.front().address.text() + ": " + failure.cause;
      if (!failure || !outcome.credentials) outcome = std::move(failure);
      if (!outcome) break;
      pass_over_source();
    }
    // A source that has missed a failover answers as readily as one that knows of it.
    const auto failing = std::exchange(failing_, std::nullopt);
    if (failing && serves(*failing) && sources_.size() > 1) pass_over_source();
    outcome_ = std::move(outcome);
    attempted_.notify();

    co_await loop_.sleep(least_pause);
    const Micros interval = settings_.kind == Kind::sentinel ? sentinel_interval : cluster_interval;
    if (!doubted_) co_await doubt_raised_.wait(interval - least_pause);
  }
}

void Directory::pass_over_source() {
  connection_.close();
  std::ranges::rotate(sources_, sources_.begin() + 1);
}

net::Task<Failure> Directory::ask(config::RedisServer source) {
  const Micros timeout = std::clamp<Micros>(settings_.timeout, 500ms, 2s);
  connection_.close_if_dropped();
  Failure failure;
  if (!connection_.is_open()) failure = co_await connection_.open(loop_, source, tls_, timeout);
  if (failure) co_return failure;

  const bool sentinel = settings_.kind == Kind::sentinel;
  std::vector<std::string_view> words{"CLUSTER", "SLOTS"};
  if (sentinel) words = {"SENTINEL", "get-master-addr-by-name", settings_.sentinel_name};
  failure = co_await connection_.call(words, timeout);
  if (failure) co_return failure;

  const Reply& reply = connection_.replies().front();
  if (reply.type == Reply::Type::error) co_return Failure::from_error(reply.text);
  co_return sentinel ? read_primary(reply) : read_slots(reply, source.address);
}

Failure Directory::read_primary(const Reply& reply) {
  const auto port =
      reply.elements.size() == 2 ? parse_number<std::uint16_t>(reply.elements[1].text) : std::nullopt;
  if (!port) return {fmt::format("the sentinel knows no primary named \"{}\"", settings_.sentinel_name)};
  set_owner(0, node_at({reply.elements[0].text, *port}));
  return {};
}

Failure Directory::read_slots(const Reply& reply, const HostPort& source) {
  std::vector<Node> owners(slot_count, nobody);
  bool any = false;
  for (const Reply& range : reply.elements) {
    const auto& fields = range.elements;
    if (fields.size() < 3 || !is_slot(fields[0]) || !is_slot(fields[1])) continue;
    const auto& primary = fields[2].elements;
    if (primary.size() < 2 || primary[0].text == "?") continue;

    const Node node = node_at({primary[0].text.empty() ? source.host : primary[0].text,
                               static_cast<std::uint16_t>(primary[1].integer)});
    for (auto slot = fields[0].integer; slot <= fields[1].integer; ++slot) {
      owners[static_cast<std::size_t>(slot)] = node;
    }
    any = true;
  }
  if (!any) return {"the Cluster has no slots assigned"};
  for (std::size_t slot = 0; slot < slot_count; ++slot) set_owner(slot, owners[slot]);

  // The seeds may all be replaced in time, so the primaries of the day are asked too.
  const auto is_stale = [&](const config::RedisServer& known) {
    return std::ranges::count(settings_.servers, known) == 0 && !serves(node_at(known.address));
  };
  sources_.erase(std::remove_if(sources_.begin() + 1, sources_.end(), is_stale), sources_.end());
  for (std::size_t index = 1; index < addresses_.size(); ++index) {
    const auto node = static_cast<Node>(index);
    if (serves(node) && std::ranges::count(sources_, server(node)) == 0) sources_.push_back(server(node));
  }
  return {};
}

}  // namespace penstock::redis
