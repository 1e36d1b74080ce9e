#pragma once

#include <string>

#include "penstock/policy/policy.hpp"

// Limits in words, for `explain` and `limits`.
namespace penstock::cli {

/// `10/s, burst 50`, `10000/month (Asia/Seoul)`, `2 at a time`. Null is `unlimited`.
std::string numbers_text(const limit::Rule* rule);

/// The cost, and how the response changes it.
std::string cost_text(const policy::Limit& limit, std::int64_t cost);

}  // namespace penstock::cli
