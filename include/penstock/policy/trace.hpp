#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace penstock::policy {

/// The reasons behind an assessment, in words for an operator. It holds no key, token or body value.
struct Trace {
  struct Attempt {
    std::uint32_t route = 0;
    std::string miss;  ///< Why it did not match. Empty if it did.
  };
  /// One way in which a backend may read the request.
  struct Reading {
    std::string method;
    std::string path;
    std::vector<Attempt> attempts;  ///< Every route, up to the one that ended the search.
  };
  struct Use {
    std::uint32_t limit = 0;
    int charge = -1;  ///< Into the ticket. Negative: unlimited.
    std::string counted_by;
  };

  std::vector<Reading> readings;
  std::vector<Use> uses;
  std::string api_key;
  std::string user;
  std::string consumer;
  std::string plan;
};

}  // namespace penstock::policy
