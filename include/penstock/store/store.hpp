#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "penstock/config/config.hpp"
#include "penstock/config/settings.hpp"
#include "penstock/limit/table.hpp"
#include "penstock/net/stream.hpp"

namespace penstock::store {

/// The store as this instance sees it. Counts run from its start.
struct Status {
  struct Server {
    std::string address;
    bool up = true;
    std::string cause;  ///< Why it is down. It holds no password.
  };

  config::Store::Kind kind = config::Store::Kind::memory;
  bool up = true;                         ///< Whether every server is. Always true in memory.
  std::string cause;                      ///< Of the first server that is down.
  std::vector<Server> servers;            ///< The Redis, the primary, or the Cluster's primaries.
  std::uint64_t calls = 0;                ///< Script calls sent. One carries many requests.
  std::uint64_t errors = 0;               ///< Failed calls and connections, and damaged values.
  std::uint64_t fallbacks = 0;            ///< Requests decided by `on_failure`.
  std::uint64_t remembered_refusals = 0;  ///< Requests refused without asking Redis.
  limit::Table::Stats table;
};

/// What the stores of all threads share: the settings, the local table and Redis's health. It outlives them.
class Shared {
 public:
  /// Throws std::runtime_error if a TLS file cannot be used.
  Shared(config::Store settings, std::size_t max_keys);
  ~Shared();

  /// From any thread. It takes locks, so it is not for every request.
  [[nodiscard]] Status status() const;

  struct Parts;

 private:
  friend class Store;
  std::unique_ptr<Parts> parts_;
};

/// How far a reader has followed the overrides. The default is the beginning.
struct Cursor {
  std::int64_t epoch = 0;
  std::int64_t sequence = 0;

  bool operator==(const Cursor&) const = default;
};

/// One page of changes to the overrides.
struct Changes {
  /// Redis has lost what the cursor had read, as by a flush: forget every override, then apply these.
  bool restart = false;
  std::vector<config::Override> overrides;  ///< Oldest first. No `json`: erased.
  Cursor cursor;                            ///< For the next call.
  bool more = false;                        ///< The next page is ready now.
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

  // For operators. Each ends within about the store's timeout, and its task may be destroyed at any time.
  // A failure is a sentence for the operator, and holds no password.

  /// What the charge's counter and ban say now. Spends nothing.
  net::Task<net::Result<limit::Verdict>> usage(limit::Charge charge);
  /// Forgets the counter and lifts its ban, on every instance within a second.
  net::Task<net::Result<>> reset(limit::Charge charge);

  // The overrides kept in Redis. Without Redis, each of these fails and says so.

  /// Stores the override, or erases it if it has no `json`. The value says whether one was stored before.
  net::Task<net::Result<bool>> put(config::Override change);
  /// The override has no `json` if none is stored.
  net::Task<net::Result<config::Override>> get(config::Override::Kind kind, std::string name);
  /// One small call when nothing has changed, so it may be polled. A name comes once, with its latest value.
  net::Task<net::Result<Changes>> changes(Cursor since);

 private:
  class Remote;
  Shared::Parts& shared_;
  net::Task<> watcher_;
  std::unique_ptr<Remote> remote_;  ///< Null in memory.
};

}  // namespace penstock::store
