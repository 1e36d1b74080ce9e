#pragma once

#include <string>
#include <vector>

#include "penstock/config/settings.hpp"

namespace penstock::control {

/// Puts the running values back into `next` for the settings that only a restart can change, and names
/// those that differed.
std::vector<std::string> keep_fixed_settings(const config::Settings& running, config::Settings& next);

}  // namespace penstock::control
