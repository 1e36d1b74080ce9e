#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "numbering.hpp"
#include "penstock/replay/log.hpp"

namespace penstock::replay {

/// Requests of one method whose paths differ only in ids.
struct Endpoint {
  std::string method;
  /// Lower case, with `{}` for an id. Other segments have only letters, digits and `-._~`, so that a pattern
  /// is safe in YAML and in a `match`.
  std::vector<std::string> segments;
  std::uint64_t requests = 0;
  std::uint64_t served =
      0;  ///< Requests that got neither 404 nor 405: scanners ask for much that is not there.

  /// As a route's `match`.
  [[nodiscard]] std::string match() const;
  /// For a limit's name: `users-orders`.
  [[nodiscard]] std::string name() const;
  /// Whether it takes passwords or codes, by its name.
  [[nodiscard]] bool is_login() const;
  /// A script, style sheet, font or image.
  [[nodiscard]] bool is_asset() const;
};

/// Sorts requests into endpoints.
class Endpoints {
 public:
  /// Returns the number of the request's shape: its method, and its path without what looks like an id.
  std::uint32_t add(const Entry& entry);

  struct Grouping {
    std::vector<Endpoint> endpoints;
    std::vector<std::uint32_t> endpoint_of_shape;
  };
  /// Also takes for ids the segments that only their number gives away, such as the names in `/users/NAME`.
  [[nodiscard]] Grouping group() const;

  struct Example {
    std::string method;
    std::string path;
  };
  /// A request of that shape.
  [[nodiscard]] const Example& example(std::uint32_t shape) const { return seen_[shape].example; }

 private:
  struct Seen {
    Example example;
    std::uint64_t requests = 0;
    std::uint64_t served = 0;
  };

  Numbering<std::string> shapes_;
  std::vector<Seen> seen_;
  std::string shape_;
};

}  // namespace penstock::replay
