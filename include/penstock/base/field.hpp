#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "penstock/base/text.hpp"

namespace penstock {

/// One header line. The value is trimmed.
struct Field {
  std::string_view name;
  std::string_view value;
};

using Fields = std::span<const Field>;

[[gnu::always_inline]] constexpr std::optional<std::string_view> first_value(Fields fields,
                                                                             std::string_view name) {
  for (const Field& field : fields) {
    if (iequals(field.name, name)) return field.value;
  }
  return std::nullopt;
}

}  // namespace penstock
