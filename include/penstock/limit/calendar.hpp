#pragma once

#include "penstock/limit/rule.hpp"

namespace penstock::limit {

/// From `start` up to, but without, `end`.
struct Period {
  Time start;
  Time end;

  bool operator==(const Period&) const = default;
};

/// The window of a rule that holds `now`: a calendar period for a quota, else aligned to the Unix epoch.
Period period_at(const Rule& rule, Time now);

}  // namespace penstock::limit
