#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "penstock/config/config.hpp"

namespace penstock::control {

/// This instance's copy of the consumers and plans in Redis. Following the changes one by one gives the same
/// configuration as starting afresh, so that all instances agree.
class Overrides {
 public:
  /// Notes the changes, and returns `current` with them. `file` is `current` without any override.
  config::Config update(const config::Config& file, const config::Config& current,
                        std::vector<config::Override> changes);
  /// Returns `file` with every entry that suits it, and logs the others.
  config::Config lay_over(const config::Config& file);
  [[nodiscard]] bool empty() const { return entries_.empty(); }

 private:
  std::map<std::pair<config::Override::Kind, std::string>, std::string> entries_;
  /// Consumers that do not suit the file or clash with another. Each change gives them another try.
  std::set<std::string> left_out_;
  std::set<std::string> faults_;
};

}  // namespace penstock::control
