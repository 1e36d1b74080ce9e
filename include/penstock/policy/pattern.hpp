#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "penstock/policy/spelling.hpp"

namespace penstock::policy {

/// A set of methods, a bit each.
using Methods = std::uint64_t;
inline constexpr Methods all_methods = ~Methods{};

/// In any letter case. All methods that a route cannot name share one bit.
Methods method_bit(std::string_view method);
bool is_known_method(std::string_view method);

/// A route's `match`: `[METHODS ][HOST]/path`.
struct Pattern {
  static constexpr std::size_t max_segments = 64;

  struct Segment {
    std::string text;  ///< Plain, or the name between the braces.
    bool captures = false;
  };

  Methods methods = all_methods;
  std::string host;  ///< Lower case, perhaps starting with `*.`. Empty: any.
  std::vector<Segment> segments;
  bool rest = false;  ///< It ends in `*`.

  /// Throws std::invalid_argument, saying what would be right.
  static Pattern parse(std::string_view text);

  /// `name` is a bare host, or another pattern's.
  [[nodiscard]] bool matches_host(std::string_view name) const;
  /// The place of `{name}` among the segments.
  [[nodiscard]] std::optional<std::size_t> capture(std::string_view name) const;
  /// Whether it matches every host and path that `other` does.
  [[nodiscard]] bool covers(const Pattern& other) const;
  /// Whether some request matches both.
  [[nodiscard]] bool overlaps(const Pattern& other) const;
};

/// A trie that finds the routes whose path matches, in time that does not grow with their number.
class RouteIndex {
 public:
  void add(const Pattern& pattern, std::uint32_t route);
  /// Sets `routes`, in the order of the file.
  void find(Segments path, std::vector<std::uint32_t>& routes) const;

  /// Whether some route's last segment is `segment`.
  [[nodiscard]] bool has_ending(std::string_view segment) const { return endings_.contains(segment); }
  [[nodiscard]] std::size_t longest_ending() const { return longest_ending_; }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  struct Node {
    boost::unordered_flat_map<std::string, std::uint32_t, Hash, std::equal_to<>> literals;
    std::uint32_t capture = 0;  ///< Zero, the root, for none.
    std::vector<std::uint32_t> ending_here;
    std::vector<std::uint32_t> taking_rest;
  };

  void collect(const Node& node, Segments path, std::vector<std::uint32_t>& routes) const;

  std::vector<Node> nodes_ = std::vector<Node>(1);
  boost::unordered_flat_set<std::string, Hash, std::equal_to<>> endings_;
  std::size_t longest_ending_ = 0;
};

}  // namespace penstock::policy
