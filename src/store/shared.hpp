#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <string>

#include "penstock/redis/connection.hpp"
#include "penstock/store/store.hpp"

namespace penstock::store {

/// A count that one thread adds to and any may read.
class Tally {
 public:
  void add(std::uint64_t more = 1) { value_.store(read() + more, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t read() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

struct alignas(64) Tallies {
  Tally calls;
  Tally errors;
  Tally fallbacks;
  Tally remembered_refusals;
};

/// Lets a warning through at most once a minute, from any thread.
class Occasionally {
 public:
  bool due();

 private:
  std::atomic<Clock::time_point> next_{};
};

/// What all threads know of one server: the breaker, so that one timeout spares them all the wait.
class Health {
 public:
  explicit Health(std::string address) : address_(std::move(address)) {}

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] bool is_down() const { return down_.load(std::memory_order_relaxed); }
  /// Nothing while the server is not in use.
  [[nodiscard]] std::optional<Status::Server> status() const;

  // Each logs a change of state once, whichever thread sees it first.
  void mark_up();
  void mark_down(const redis::Failure& failure);
  /// The server has no slots, so whether it answers no longer matters. A stand-in was there for servers whose
  /// addresses were not known.
  void retire(bool is_stand_in);

  /// A guess at the server's clock, which carries on through an outage.
  [[nodiscard]] Time now() const;
  void set_clock(Time now);

 private:
  static Micros offset_of(Time now);

  std::string address_;
  std::atomic<bool> down_ = false;
  std::atomic<Micros> clock_offset_{offset_of(wall_now())};
  mutable std::mutex mutex_;
  bool in_use_ = false;
  redis::Failure failure_;
};

struct Shared::Parts {
  Parts(config::Store store_settings, std::size_t most_keys);

  Health& health_of(const std::string& address);
  Tallies& new_tallies();
  /// Warns if the table has had to forget a client that had nothing left.
  void report_evictions();

  const config::Store settings;
  const std::size_t max_keys;
  std::optional<net::TlsClient> tls;
  limit::Table table;
  Occasionally fault_warning;
  Occasionally overflow_warning;

  std::mutex mutex;  ///< Guards the rest.
  std::deque<Health> servers;
  std::deque<Tallies> tallies;
  Occasionally eviction_warning;
  std::uint64_t evictions_reported = 0;
};

}  // namespace penstock::store
