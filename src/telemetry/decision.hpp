#pragma once

#include <optional>
#include <span>

#include "penstock/telemetry/totals.hpp"

namespace penstock::telemetry {

/// Null unless the policy got as far as a route and a plan.
inline const policy::Assessment* routed(const Report& report) {
  return report.assessment != nullptr && report.assessment->route != nullptr ? report.assessment : nullptr;
}

/// The charges that the store was asked about.
inline std::span<const limit::Charge> decided_charges(const Report& report) {
  const bool asked = report.result != Result::shed && report.result != Result::rejected;
  if (!asked || routed(report) == nullptr) return {};
  return report.assessment->ticket.charges;
}

inline std::optional<Decision> decision_of(const limit::Charge& charge, Result result) {
  const limit::Rule& rule = *charge.rule;
  if (!charge.verdict.counted) {
    if (result == Result::admitted) return Decision::failed_open;
    const bool denies = rule.on_failure == limit::OnFailure::deny && !rule.shadow;
    return result == Result::unavailable && denies ? std::optional(Decision::failed_closed) : std::nullopt;
  }
  if (!charge.verdict.allowed) return rule.shadow ? Decision::shadow_refused : Decision::refused;
  return result == Result::admitted ? std::optional(Decision::admitted) : std::nullopt;
}

}  // namespace penstock::telemetry
