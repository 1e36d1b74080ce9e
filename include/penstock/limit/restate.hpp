#pragma once

#include "penstock/limit/ticket.hpp"

namespace penstock::limit {

/// Makes the verdict that was given at `decided` show a final cost that is settled at `now`, without asking
/// the store again. Its reset still counts from `decided`.
void restate(Charge& charge, std::int64_t final_cost, Time decided, Time now);

}  // namespace penstock::limit
