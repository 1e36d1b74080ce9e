#pragma once

#include <string>
#include <vector>

#include "penstock/policy/policy.hpp"
#include "penstock/replay/report.hpp"

namespace penstock::replay {

/// Tracks what the logs hold of what a policy asks about, to say which limits they cannot judge.
class Evidence {
 public:
  explicit Evidence(const policy::Policy& policy);

  /// Also puts the clients that Penstock's own log names in place of those that had to be guessed.
  void weigh(const Entry& entry, policy::Assessment& assessment);
  /// Fills in LimitReport::lacks.
  void find_lacks(std::vector<LimitReport>& limits) const;

 private:
  void recall_client(const Entry& entry, const policy::Assessment& assessment, limit::Charge& charge);
  [[nodiscard]] bool shows(const policy::Part& part) const;
  [[nodiscard]] bool shows_user() const;
  [[nodiscard]] bool shows_key() const;
  [[nodiscard]] std::vector<std::string> lacks_of(std::uint32_t index, std::uint64_t requests) const;

  const policy::Policy& policy_;
  std::vector<std::uint64_t> recalled_;  ///< By limit: the charges whose client the log named.
  bool all_headers_ = false;
  bool some_headers_ = false;
  bool queries_ = false;
  bool hosts_ = false;
  bool plans_ = false;
  bool statuses_ = false;
  bool durations_ = false;
};

}  // namespace penstock::replay
