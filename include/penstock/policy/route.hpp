#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "penstock/base/time.hpp"

namespace penstock::policy {

enum class Priority : std::uint8_t { low, normal, critical };

/// How a refused request is answered.
struct Refusal {
  int status = 429;
  std::string content_type = "application/problem+json";
  std::optional<std::string> body;  ///< May hold `{retry_after}` and `{limit}`. None: a problem document.
  Micros jitter{};
};

/// What becomes of a request once its limits have spoken.
struct Handling {
  std::optional<std::uint32_t> upstream;  ///< Into Settings::upstreams. None: 404.
  Priority priority = Priority::normal;
  const Refusal* refusal = nullptr;  ///< Never null.
};

struct Route {
  std::string label;        ///< Its `match` as written; empty for requests that match none.
  std::uint32_t index = 0;  ///< Into Policy::routes().
};

}  // namespace penstock::policy
