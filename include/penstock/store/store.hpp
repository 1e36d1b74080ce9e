#pragma once

#include <memory>
#include <optional>

#include "penstock/config/settings.hpp"
#include "penstock/limit/table.hpp"
#include "penstock/net/loop.hpp"

namespace penstock::store {

/// What the stores of all threads share: the settings, the local table and Redis's health.
class Shared {
 public:
  /// Throws std::runtime_error if a TLS file cannot be used.
  Shared(config::Store settings, std::size_t max_keys);
  ~Shared();
};

/// One thread's way to the counters, in memory or in Redis. Destroyed before its loop.
class Store {
 public:
  Store(net::Loop& loop, Shared& shared);
  ~Store();

  /// Decides the ticket within about the store's timeout. The task must not be destroyed before it ends.
  net::Task<> admit(limit::Ticket& ticket);
  /// Ends an admitted charge for which needs_settling() holds, once. Keeps no reference to `charge`.
  void settle(const limit::Charge& charge, std::int64_t final_cost);
  /// Waits, for a bounded time, until what was settled has reached Redis.
  net::Task<> flush();
};

}  // namespace penstock::store
