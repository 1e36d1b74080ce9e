#include "item.hpp"

#include <fmt/format.h>

#include <numeric>

#include "penstock/base/text.hpp"
#include "penstock/config/units.hpp"

namespace penstock::config {
namespace {

constexpr std::size_t most_listed = 24;

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced = diagonal + (to_lower(c) != to_lower(b[at - 1]) ? 1 : 0);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

/// The word that `wrong` is a slip for, or else the choice.
template <class Range>
std::string advice(std::string_view wrong, const Range& words) {
  std::string_view nearest;
  std::size_t least = std::min<std::size_t>(3, wrong.size() / 2 + 1);
  for (const std::string_view word : words) {
    if (wrong.size() > word.size() + 2) continue;
    if (const auto distance = edit_distance(wrong, word); distance < least)
      std::tie(nearest, least) = std::pair(word, distance);
  }
  if (!nearest.empty()) return fmt::format("did you mean \"{}\"?", nearest);
  const auto shown = std::min(words.size(), most_listed);
  return fmt::format("write one of {}{}", fmt::join(words.begin(), words.begin() + shown, ", "),
                     shown < words.size() ? ", ..." : "");
}

std::optional<std::uint32_t> place_of(std::string_view name, std::span<const std::string> defined) {
  const auto found = std::ranges::find(defined, name);
  if (found == defined.end()) return std::nullopt;
  return static_cast<std::uint32_t>(found - defined.begin());
}

std::string unknown_name(std::string_view what, std::string_view name, std::span<const std::string> defined) {
  return fmt::format("no {} is named \"{}\"; {}", what, name,
                     defined.empty() ? fmt::format("define it under {}s", what) : advice(name, defined));
}

/// `{rate: 10,000/day}` is a rate of 10, and then the key `000/day` with no value.
bool follows_comma(const Node& map, std::size_t at) {
  if (!map.braced || at == 0 || at >= map.items.size() || map.items[at].kind != Node::Kind::empty)
    return false;
  const Node& before = map.items[at - 1];
  return before.kind == Node::Kind::text || (before.kind == Node::Kind::empty && at > 1);
}

}  // namespace

Item Item::operator[](std::string_view key) const {
  if (!is_map()) return absent();
  const auto found = std::ranges::find(node_->items, key, &Node::key);
  if (found == node_->items.end()) return absent();
  Item item(&*found, *faults_);
  item.cut_at_comma_ = item.is_text() && follows_comma(*node_, found - node_->items.begin() + 1);
  return item;
}

std::string Item::label() const { return node_->key.empty() ? "the document" : node_->key; }

bool Item::report_stray(const Node& entry) const {
  if (entry.key == "<<") {
    Item(&entry, *faults_)
        .key_fault("merge keys (<<) are not supported; write the keys out, or alias a whole value");
    return true;
  }
  if (!follows_comma(*node_, &entry - node_->items.data())) return false;
  if (const Node& cut = *(&entry - 1); cut.kind == Node::Kind::text) {
    Item(&cut, *faults_)
        .fault("inside braces, a comma ends the value of {}; quote the value, or put [] around a list",
               cut.key);
  }
  return true;
}

bool Item::section(Words keys) const {
  if (node_ == nullptr || is_empty()) return false;
  if (!is_map()) {
    fault("{} must be a map; write KEY: VALUE with the keys {}", label(), fmt::join(keys, ", "));
    return false;
  }
  for (const Node& entry : node_->items) {
    const Item item(&entry, *faults_);
    if (std::ranges::contains(keys, entry.key)) {
      // Its neighbour is not read, as it may have been cut at a comma.
      if (follows_comma(*node_, &entry - node_->items.data()))
        item.key_fault("{} has no value; write one after a colon, or remove the key", entry.key);
    } else if (const auto colon = entry.key.find(':');
               colon != std::string::npos && item.is_empty() &&
               std::ranges::contains(keys, entry.key.substr(0, colon))) {
      item.key_fault("no space follows the colon; write \"{}: VALUE\"", entry.key.substr(0, colon));
    } else if (!report_stray(entry)) {
      faults_->add(Node{.flag = entry.flag, .key = node_->key}, entry.key_place,
                   fmt::format("unknown key \"{}\"; {}", entry.key, advice(entry.key, keys)));
    }
  }
  return true;
}

std::vector<Item> Item::entries() const {
  std::vector<Item> found;
  if (node_ == nullptr || is_empty()) return found;
  if (!is_map()) {
    fault("{} must be a map; write NAME: VALUE for each", label());
    return found;
  }
  for (const Node& entry : node_->items) {
    if (!report_stray(entry)) found.emplace_back(&entry, *faults_);
  }
  return found;
}

std::vector<Item> Item::list() const {
  if (node_ == nullptr || is_empty()) return {};
  if (!is_list()) return {*this};
  std::vector<Item> found;
  for (const Node& item : node_->items) found.emplace_back(&item, *faults_);
  return found;
}

std::vector<Item> Item::filled_list(std::string_view example) const {
  auto found = list();
  if (node_ != nullptr && found.empty()) fault("{} names nothing; write {}", label(), example);
  return found;
}

Item Item::require(std::string_view key, std::string_view example) const {
  const Item item = (*this)[key];
  if (!item && (is_map() || is_empty())) key_fault("{} lacks {}; add {}: {}", label(), key, key, example);
  return item;
}

Item Item::one_of(Words keys, std::string_view example) const {
  Item chosen = absent();
  for (const auto key : keys) {
    const Item item = (*this)[key];
    if (item && chosen) item.key_fault("{} and {} exclude each other; keep one of them", chosen.key(), key);
    if (!chosen) chosen = item;
  }
  if (!chosen && !example.empty() && (is_map() || is_empty())) {
    key_fault("{} needs one of {}; add {}", label(), fmt::join(keys, ", "), example);
  }
  return chosen;
}

std::optional<std::string> Item::lines() const {
  if (node_ == nullptr || node_->reported || cut_at_comma_) return std::nullopt;
  if (is_text()) return node_->text;
  if (is_empty()) {
    fault("{} has no value; write one after a colon, or remove the key", label());
  } else {
    fault("{} must be a single value; quote the value if it holds a brace, a bracket or a colon", label());
  }
  return std::nullopt;
}

std::optional<std::string> Item::text() const {
  auto written = lines();
  if (!written) return std::nullopt;
  if (written->empty()) {
    fault("{} is empty; give it a value, or remove it", label());
  } else if (!std::ranges::all_of(*written, [](char c) { return c == '\t' || (c >= ' ' && c <= '~'); }) &&
             printable(*written) != *written) {
    fault(
        "{} holds a line break, a control character or bytes that are not UTF-8; write one line of UTF-8 "
        "text",
        label());
  } else {
    return written;
  }
  return std::nullopt;
}

std::optional<std::string> Item::header_name() const {
  auto name = text();
  if (!name || is_header_name(*name)) return name;
  fault("\"{}\" is not a header's name; write one such as X-API-Key, with no colon or space", *name);
  return std::nullopt;
}

std::optional<bool> Item::boolean() const { return choice<bool>({"false", "true"}); }

std::optional<std::int64_t> Item::number(std::int64_t least, std::int64_t most) const {
  const auto written = text();
  if (!written) return std::nullopt;
  if (const auto count = parse_count(*written); count >= least && count <= most) return count;
  fault("{} cannot be \"{}\"; write a whole number from {} to {}", label(), *written, least, most);
  return std::nullopt;
}

std::optional<Micros> Item::duration(Micros least) const {
  const auto written = text();
  if (!written) return std::nullopt;
  if (const auto span = parse_duration(*written); span >= least) return span;
  fault("{} cannot be \"{}\"; write a time from {} to {} with its unit, such as 250ms, 30s or 1h", label(),
        *written, duration_text(least), duration_text(limit::max_period));
  return std::nullopt;
}

std::vector<Cidr> Item::ranges() const {
  std::vector<Cidr> found;
  for (const Item& item : list()) {
    // One value may hold several, since a flag or a variable cannot be a list.
    const std::string written = item.text().value_or("");
    for (std::string_view rest = written; !rest.empty();) {
      const auto one = trim(take_until(rest, ','));
      if (const auto range = Cidr::parse(one)) {
        found.push_back(*range);
      } else {
        item.fault("\"{}\" is not an address or a range; write 192.0.2.7, 10.0.0.0/8 or 2001:db8::/32", one);
      }
    }
  }
  return found;
}

std::optional<std::size_t> Item::place_among(Words words) const {
  const auto written = text();
  if (!written) return std::nullopt;
  const auto found = std::ranges::find_if(words, [&](auto word) { return iequals(word, *written); });
  if (found != words.end()) return found - words.begin();
  fault("{} cannot be \"{}\"; {}", label(), *written, advice(*written, words));
  return std::nullopt;
}

std::optional<std::uint32_t> Item::names(std::string_view what, std::span<const std::string> defined) const {
  const auto name = text();
  if (!name) return std::nullopt;
  const auto place = place_of(*name, defined);
  if (!place) fault("{}", unknown_name(what, *name, defined));
  return place;
}

std::optional<std::uint32_t> Item::key_names(std::string_view what,
                                             std::span<const std::string> defined) const {
  const auto place = place_of(key(), defined);
  if (!place) key_fault("{}", unknown_name(what, key(), defined));
  return place;
}

void Item::check_name(std::string_view name) const {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '_' || c == '.'; };
  if (!name.empty() && name.size() <= limit::max_name_length && std::ranges::all_of(name, allowed)) return;
  key_fault("\"{}\" will not do as a name; write up to {} of a-z, A-Z, 0-9, -, _ and .", name,
            limit::max_name_length);
}

bool is_header_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) || std::string_view("!#$%&'*+-.^_`|~").contains(static_cast<char>(c));
  });
}

}  // namespace penstock::config
