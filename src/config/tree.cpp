#include <fmt/format.h>
#include <boost/unordered/unordered_flat_map.hpp>

#include <cstdlib>

#include "penstock/base/text.hpp"
#include "penstock/config/config.hpp"
#include "tree_builder.hpp"

namespace penstock::config {
namespace {

constexpr std::size_t longest_message = 600;

/// A huge value is cut out of the middle, since the advice comes last.
std::string shortened(std::string_view message) {
  if (message.size() <= longest_message) return printable(message);
  const auto half = longest_message / 2;
  return printable(message.substr(0, half)) + "..." + printable(message.substr(message.size() - half));
}

bool is_variable_name(std::string_view name) {
  return !name.empty() &&
         std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
}

void expand_text(Node& node, Faults& faults) {
  std::string out;
  bool defaulted = false;
  bool failed = false;
  std::string_view rest = node.text;
  for (auto start = rest.find("${"); start != std::string_view::npos; start = rest.find("${")) {
    out += rest.substr(0, start);
    const bool escaped = start > 0 && rest[start - 1] == '$';
    rest.remove_prefix(start + 2);
    if (escaped) {
      out += '{';
      continue;
    }
    const bool closed = rest.contains('}');
    const auto inside = take_until(rest, '}');
    const auto divider = inside.find(":-");
    const std::string name(inside.substr(0, divider));
    const char* value = std::getenv(name.c_str());
    if (!closed || !is_variable_name(name) || inside.contains("${")) {
      faults.add(node, node.place,
                 "this ${ starts no variable; write ${NAME} or ${NAME:-default}, or $${ for the characters "
                 "themselves");
      failed = true;
    } else if (divider != std::string_view::npos && (value == nullptr || *value == '\0')) {
      out += inside.substr(divider + 2);
      defaulted = true;
    } else if (value == nullptr) {
      faults.add(
          node, node.place,
          fmt::format("the environment variable {0} is not set; set it, or write ${{{0}:-default}}", name));
      failed = true;
    } else {
      // A secret made from a file often keeps that file's last line break.
      const std::string_view text = value;
      out += text.substr(0, text.find_last_not_of("\r\n") + 1);
    }
  }
  node.text = out.append(rest);
  node.reported = failed;
  node.omitted = defaulted && !failed && node.text.empty();
}

}  // namespace

void Faults::add(Place place, std::string_view message) {
  const std::string where =
      file_.empty() ? ""
                    : fmt::format("{}:{}:{}: ", file_, std::max(place.line, 1), std::max(place.column, 1));
  faults_.push_back({place, where + shortened(message)});
}

void Faults::add(const Node& node, Place place, std::string_view message) {
  if (node.reported) return;
  if (node.flag == nullptr && (!file_.empty() || node.key.empty())) return add(place, message);
  faults_.push_back(
      {{}, shortened(fmt::format("{}: {}", node.flag != nullptr ? node.flag : node.key, message))});
}

void Faults::raise() {
  std::ranges::stable_sort(
      faults_, {}, [](const Fault& fault) { return std::pair(fault.place.line, fault.place.column); });
  const auto repeats = std::ranges::unique(faults_, {}, &Fault::line);
  faults_.erase(repeats.begin(), repeats.end());
  std::string report;
  for (const Fault& fault : faults_) report.append(report.empty() ? "" : "\n").append(fault.line);
  throw Error(report);
}

void TreeBuilder::give_up(Place place, std::string_view message) {
  faults_.add(place, message);
  faults_.raise();
}

void TreeBuilder::give_up_on_depth(Place place) {
  give_up(place, fmt::format("this is nested too deeply; write at most {} levels", max_depth));
}

void TreeBuilder::give_up_on_size(Place place) {
  give_up(place, fmt::format("the document is too large with its aliases filled in; write at most {} values",
                             max_values));
}

void TreeBuilder::count(const Node& node, Place place, std::size_t depth) {
  bytes_ += node.key.size() + node.text.size();
  if (depth > max_depth) give_up_on_depth(place);
  if (++values_ > max_values || bytes_ > 2 * max_file_size) give_up_on_size(place);
  for (const Node& item : node.items) count(item, place, depth + 1);
}

void TreeBuilder::add(Node node, std::size_t anchor) {
  count(node, node.place, open_.size());
  attach(std::move(node), anchor);
}

void TreeBuilder::add_alias(Place place, std::size_t anchor) {
  const auto found = anchors_.find(anchor);
  if (found == anchors_.end()) give_up(place, "this alias stands inside its own anchor; write the value out");
  count(found->second, place, open_.size());
  Node copy = found->second;
  copy.place = place;
  attach(std::move(copy), 0);
}

void TreeBuilder::open(Node node, std::size_t anchor) {
  if (!open_.empty())
    node.key = open_.back().awaits_value ? open_.back().node.items.back().key : open_.back().node.key;
  count(node, node.place, open_.size() + 1);
  open_.push_back({std::move(node), anchor});
}

void TreeBuilder::close() {
  Open closed = std::move(open_.back());
  open_.pop_back();
  if (closed.node.kind == Node::Kind::map) drop_duplicates(closed.node);
  attach(std::move(closed.node), closed.anchor);
}

void TreeBuilder::attach(Node node, std::size_t anchor) {
  if (anchor != 0) {
    count(node, node.place, 0);
    anchors_[anchor] = node;
  }
  if (open_.empty()) {
    root_ = std::move(node);
    return;
  }
  Open& parent = open_.back();
  if (parent.node.kind == Node::Kind::list) {
    node.key = parent.node.key;
    bytes_ += node.key.size();
    node.key_place = node.place;
    parent.node.items.push_back(std::move(node));
  } else if (std::exchange(parent.awaits_value, !parent.awaits_value)) {
    Node& entry = parent.node.items.back();
    node.key = std::move(entry.key);
    node.key_place = entry.key_place;
    // The parser places a missing value at whatever follows it.
    if (node.kind == Node::Kind::empty) node.place = node.key_place;
    entry = std::move(node);
  } else if (node.kind == Node::Kind::text) {
    parent.node.items.push_back({.key_place = node.place, .key = std::move(node.text)});
  } else {
    give_up(node.place,
            "a key is missing or is not plain text; quote the value if it holds a comma, a brace or ${");
  }
}

void TreeBuilder::drop_duplicates(Node& map) {
  if (map.items.size() < 2) return;
  boost::unordered_flat_map<std::string_view, Place, std::hash<std::string_view>> seen(map.items.size());
  for (Node& entry : map.items) {
    const auto [first, is_new] = seen.emplace(entry.key, entry.key_place);
    if (is_new) continue;
    const std::string where =
        first->second.line > 0 ? fmt::format(", first on line {}", first->second.line) : "";
    faults_.add(entry.key_place, fmt::format("duplicate key \"{}\"{}; keep one of them", entry.key, where));
    entry.omitted = true;
  }
  std::erase_if(map.items, [](const Node& entry) { return entry.omitted; });
}

void expand_variables(Node& node, Faults& faults) {
  if (node.flag != nullptr) return;
  if (node.text.contains("${")) expand_text(node, faults);
  for (Node& item : node.items) expand_variables(item, faults);
  std::erase_if(node.items, [](const Node& item) { return item.omitted; });
}

}  // namespace penstock::config
