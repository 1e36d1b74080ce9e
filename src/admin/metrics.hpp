#pragma once

#include <string>

#include "penstock/admin/listener.hpp"

namespace penstock::admin {

/// The page for Prometheus, as of this moment.
std::string metrics_text(const Instance& instance);

}  // namespace penstock::admin
