#pragma once

#include <string>

#include "history.hpp"
#include "penstock/admin/listener.hpp"

namespace penstock::admin {

/// What the dashboard shows. openapi.yaml describes it.
std::string overview_json(const Instance& instance, const History& history);

}  // namespace penstock::admin
