#pragma once

#include <string>

#include "penstock/policy/policy.hpp"

// Limits in words, for `explain` and `limits`.
namespace penstock::cli {

/// The cost, and how the response changes it.
std::string cost_text(const policy::Limit& limit, std::int64_t cost);

}  // namespace penstock::cli
