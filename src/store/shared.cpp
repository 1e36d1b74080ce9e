#include "shared.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace penstock::store {

using namespace std::chrono_literals;

bool Occasionally::due() {
  const auto now = Clock::now();
  auto next = next_.load();
  return now >= next && next_.compare_exchange_strong(next, now + 1min);
}

std::optional<Status::Server> Health::status() const {
  const std::scoped_lock lock(mutex_);
  if (!in_use_) return std::nullopt;
  return Status::Server{.address = address_, .up = !failure_, .cause = failure_.cause};
}

void Health::mark_up() {
  const std::scoped_lock lock(mutex_);
  if (failure_) {
    spdlog::info("Redis at {} is up again", address_);
  } else if (!in_use_) {
    spdlog::info("counting in Redis at {}", address_);
  }
  failure_ = {};
  in_use_ = true;
  down_ = false;
}

void Health::mark_down(const redis::Failure& failure) {
  const std::scoped_lock lock(mutex_);
  if (failure.credentials && !failure_.credentials) {
    spdlog::error("Redis at {} refuses access, and will until the configuration or its ACL is put right: {}",
                  address_, failure.cause);
  } else if (!failure_) {
    spdlog::warn("Redis at {} is down, so on_failure decides: {}", address_, failure.cause);
  }
  failure_ = failure;
  in_use_ = true;
  down_ = true;
}

void Health::retire(bool is_stand_in) {
  const std::scoped_lock lock(mutex_);
  if (in_use_ && is_stand_in) {
    spdlog::info("Redis at {} is up again", address_);
  } else if (in_use_) {
    spdlog::info("no longer using Redis at {}: another server has taken over", address_);
  }
  failure_ = {};
  in_use_ = false;
  down_ = false;
}

Micros Health::offset_of(Time now) {
  return now.time_since_epoch() - std::chrono::ceil<Micros>(Clock::now().time_since_epoch());
}

Time Health::now() const {
  const auto steady = std::chrono::floor<Micros>(Clock::now().time_since_epoch());
  return Time(steady + clock_offset_.load(std::memory_order_relaxed));
}

void Health::set_clock(Time now) { clock_offset_.store(offset_of(now), std::memory_order_relaxed); }

Shared::Parts::Parts(config::Store store_settings, std::size_t most_keys)
    : settings(std::move(store_settings)), max_keys(most_keys), table(most_keys) {
  if (settings.primary.tls || std::ranges::any_of(settings.servers, &config::RedisServer::tls)) {
    tls.emplace(settings.tls);
  }
}

Health& Shared::Parts::health_of(const std::string& address) {
  const std::scoped_lock lock(mutex);
  const auto known = std::ranges::find(servers, address, &Health::address);
  return known != servers.end() ? *known : servers.emplace_back(address);
}

Tallies& Shared::Parts::new_tallies() {
  const std::scoped_lock lock(mutex);
  return tallies.emplace_back();
}

void Shared::Parts::report_evictions() {
  const std::uint64_t evicted = table.stats().evicted_exhausted;
  const std::scoped_lock lock(mutex);
  if (evicted <= evictions_reported || !eviction_warning.due()) return;
  spdlog::warn(
      "the local table is full of exhausted counters, and has forgotten {} of them; raise max_keys ({})",
      evicted - std::exchange(evictions_reported, evicted), max_keys);
}

Shared::Shared(config::Store settings, std::size_t max_keys)
    : parts_(std::make_unique<Parts>(std::move(settings), max_keys)) {}

Shared::~Shared() = default;

Status Shared::status() const {
  Status status{.kind = parts_->settings.kind, .table = parts_->table.stats()};
  const std::scoped_lock lock(parts_->mutex);
  for (const Health& health : parts_->servers) {
    const auto server = health.status();
    if (!server) continue;
    if (!server->up && std::exchange(status.up, false)) status.cause = server->cause;
    status.servers.push_back(*server);
  }
  if (status.kind != config::Store::Kind::memory && status.servers.empty()) {
    status.up = false;
    status.cause = "not connected yet";
  }
  for (const Tallies& tallies : parts_->tallies) {
    status.calls += tallies.calls.read();
    status.errors += tallies.errors.read();
    status.fallbacks += tallies.fallbacks.read();
    status.remembered_refusals += tallies.remembered_refusals.read();
  }
  return status;
}

}  // namespace penstock::store
