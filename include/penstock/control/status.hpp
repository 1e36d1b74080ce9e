#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "penstock/base/time.hpp"

namespace penstock::control {

struct JwksStatus {
  bool configured = false;
  bool up = false;  ///< The last fetch gave keys.
};

struct Status {
  std::uint64_t reloads = 0;
  std::uint64_t failed_reloads = 0;
  Time loaded_at;
  std::string fault;                       ///< Why the last reload failed. Empty if it did not.
  std::vector<std::string> needs_restart;  ///< Settings in which the file differs from what runs.
  JwksStatus jwks;
};

}  // namespace penstock::control
