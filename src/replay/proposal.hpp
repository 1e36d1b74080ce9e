#pragma once

#include <span>
#include <string>
#include <vector>

#include "demand.hpp"
#include "endpoints.hpp"

namespace penstock::replay {

/// One limit of a suggestion.
struct Proposal {
  struct Setting {
    std::string yaml;
    std::string evidence;
  };

  std::string name;
  std::string purpose;
  const Endpoint* endpoint = nullptr;  ///< Null: on every request.
  std::size_t clients = 0;             ///< That it applies to.
  std::vector<Setting> settings;
};

/// The endpoints that are really there, but for assets, busiest first.
std::vector<const Endpoint*> busiest(const Endpoints::Grouping& grouping);

/// `visits` are sorted by client and then by time, and span `length`.
std::vector<Proposal> propose(std::span<const Visit> visits, Micros length,
                              const Endpoints::Grouping& grouping);

}  // namespace penstock::replay
