#pragma once

#include <map>

#include "tree.hpp"

namespace penstock::config {

/// Makes a tree of a parser's events. It finds the duplicate keys that parsers let pass, and bounds what
/// aliases can blow up to. Past a bound it throws Error.
class TreeBuilder {
 public:
  explicit TreeBuilder(Faults& faults) : faults_(faults) {}

  /// An `anchor` of zero is none.
  void add(Node node, std::size_t anchor = 0);
  void add_alias(Place place, std::size_t anchor);
  void open(Node node, std::size_t anchor = 0);
  void close();
  Node take() { return std::move(root_); }

  [[noreturn]] void give_up(Place place, std::string_view message);
  [[noreturn]] void give_up_on_depth(Place place);
  [[noreturn]] void give_up_on_size(Place place);

 private:
  struct Open {
    Node node;
    std::size_t anchor = 0;
    bool awaits_value = false;
  };

  void count(const Node& node, Place place, std::size_t depth);
  void attach(Node node, std::size_t anchor);
  void drop_duplicates(Node& map);

  Faults& faults_;
  std::vector<Open> open_;
  std::map<std::size_t, Node> anchors_;
  Node root_;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace penstock::config
