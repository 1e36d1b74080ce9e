#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "penstock/limit/ticket.hpp"

namespace penstock::policy {

/// Where a response states its cost. One of the two is set.
struct Figure {
  std::string header;
  std::vector<std::string> json_path;  ///< Object keys or array indexes, outermost first.
};

/// How the response changes what a limit charged.
struct Terms {
  std::optional<std::bitset<600>> counted_statuses;  ///< `count:`
  std::optional<Figure> figure;                      ///< `charge:`

  /// `status` is none if the client left before there was one: it then gets no refund.
  [[nodiscard]] std::int64_t final_cost(const limit::Charge& charge, std::optional<int> status,
                                        std::optional<std::int64_t> stated) const;
};

}  // namespace penstock::policy
