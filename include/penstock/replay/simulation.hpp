#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "penstock/config/config.hpp"
#include "penstock/replay/report.hpp"

namespace penstock::replay {

/// Runs the proxy's own policy and limits over logged requests, on the log's clock.
class Simulation {
 public:
  struct Options {
    bool peaks = false;  ///< Fills in LimitReport::peaks, which costs time.
    /// Gets a JSON line per request, in the order of deciding.
    std::function<void(std::string_view)> on_decision;
  };

  /// `config` must outlive it.
  explicit Simulation(const config::Config& config);
  ~Simulation();

  /// In any order.
  void add(const Entry& entry);
  /// Decides all that were added, which must be at least one. `reading` says where they came from.
  Report run(Reading reading, const Options& options) &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock::replay
