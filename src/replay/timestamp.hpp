#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "penstock/base/time.hpp"

namespace penstock::replay {

/// `29/Jan/2025:00:00:13 +0000` or RFC 3339, from 1970 on. A general parser would take most of a line's time.
std::optional<Time> parse_timestamp(std::string_view text);

/// RFC 3339 in UTC, to the second.
std::string format_time(Time time);

}  // namespace penstock::replay
