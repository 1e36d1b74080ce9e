#pragma once

#include <functional>
#include <memory>
#include <string>

#include "penstock/config/config.hpp"
#include "penstock/control/status.hpp"
#include "penstock/store/store.hpp"

namespace penstock::control {

using Snapshot = std::shared_ptr<const config::Config>;

/// Of a consumer or a plan as JSON. Every instance must be able to read one within the store's timeout.
constexpr std::size_t max_entry_bytes = 1 << 20;

/// Makes each new snapshot from the file and from the consumers and plans in Redis, and keeps the keys of a
/// JWKS fresh. It lives on one loop.
class Controller {
 public:
  /// Puts a snapshot in force, or throws and changes nothing. `reloaded`: the files were read for it.
  using Publish = std::function<void(const Snapshot& snapshot, bool reloaded)>;

  /// Reads the file. Throws config::Error.
  Controller(net::Loop& loop, std::string file, config::Flags flags);
  ~Controller();

  /// Completes the first snapshot with what Redis and the JWKS give within a bounded time.
  net::Task<> prepare();
  /// Follows the files, Redis and the JWKS from now on.
  void start(Publish publish);
  void request_reload();

  /// Stores a consumer or a plan for the fleet, or erases it. The value says whether one was stored before.
  /// Changes nothing and throws config::Error if it is not valid, or std::length_error if it is too large.
  net::Task<net::Result<bool>> change(config::Override change);

  [[nodiscard]] const Snapshot& snapshot() const;
  [[nodiscard]] const Status& status() const;
  /// Made here because the file decides where the counters are, and they hold the rest of the snapshot.
  [[nodiscard]] store::Shared& counters();
  /// This loop's way to them.
  [[nodiscard]] store::Store& store();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock::control
