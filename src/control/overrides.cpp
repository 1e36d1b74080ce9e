#include "overrides.hpp"

#include <spdlog/spdlog.h>

#include "penstock/policy/consumers.hpp"

namespace penstock::control {
namespace {

using Kind = config::Override::Kind;

constexpr std::size_t max_logged = 20;

}  // namespace

config::Config Overrides::update(const config::Config& file, const config::Config& current,
                                 std::vector<config::Override> changes) {
  for (const config::Override& change : changes) {
    if (change.kind == Kind::consumer) left_out_.erase(change.name);
    if (change.json) {
      entries_[{change.kind, change.name}] = *change.json;
    } else {
      entries_.erase({change.kind, change.name});
    }
  }
  for (const std::string& name : left_out_) {
    changes.push_back({Kind::consumer, name, entries_.at({Kind::consumer, name})});
  }
  std::vector<std::string> faults;
  config::Config result = config::with_overrides(current, changes, faults);
  std::erase_if(left_out_, [&](const auto& name) { return result.policy->overrides().consumer_named(name); });
  // Which of two clashing entries wins must not depend on which came first.
  const auto is_known = [&](const std::string& fault) { return faults_.contains(fault); };
  return faults.size() == left_out_.size() && std::ranges::all_of(faults, is_known) ? result : lay_over(file);
}

config::Config Overrides::lay_over(const config::Config& file) {
  std::vector<config::Override> all;
  for (const auto& [name, json] : entries_) all.push_back({name.first, name.second, json});
  std::vector<std::string> faults;
  config::Config result = config::with_overrides(file, all, faults);

  left_out_.clear();
  for (const config::Override& entry : all) {
    if (entry.kind == Kind::consumer && result.policy->overrides().consumer_named(entry.name) == nullptr) {
      left_out_.insert(entry.name);
    }
  }
  std::size_t logged = 0;
  for (const std::string& fault : faults) {
    if (!faults_.contains(fault) && ++logged <= max_logged) {
      spdlog::warn("an entry in Redis is left out: {}", printable(fault));
    }
  }
  faults_ = {faults.begin(), faults.end()};
  return result;
}

}  // namespace penstock::control
