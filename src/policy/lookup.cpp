#include "lookup.hpp"

#include <fmt/format.h>
#include <boost/json/basic_parser_impl.hpp>

#include "penstock/base/text.hpp"
#include "penstock/policy/spelling.hpp"

namespace penstock::policy {
namespace {

constexpr auto npos = std::string_view::npos;

enum class KeyMatch { none, whole, member };

/// ASP.NET ignores case, PHP reads `a.b`, `a b` and `a[b` as `a_b`, and `a[b]` is how a form nests.
KeyMatch match_key(std::string_view key, std::string_view name) {
  const auto plain = [](char c) { return c == '.' || c == ' ' || c == '[' ? '_' : to_lower(c); };
  const auto skip_closers = [](std::string_view& text) {
    while (text.starts_with(']')) text.remove_prefix(1);
  };
  key = key.substr(0, key.find('\0'));
  key.remove_prefix(std::min(key.size(), key.find_first_not_of(" [")));
  for (;; key.remove_prefix(1), name.remove_prefix(1)) {
    skip_closers(key);
    skip_closers(name);
    if (name.empty())
      return key.empty() ? KeyMatch::whole : key.front() == '[' ? KeyMatch::member : KeyMatch::none;
    if (key.empty() || plain(key.front()) != plain(name.front())) return KeyMatch::none;
  }
}

/// Removes the key from `pair`.
KeyMatch take_key(std::string_view& pair, std::string_view name, Lookup& lookup) {
  const auto key = take_until(pair, '=');
  if (key.size() < name.size()) return KeyMatch::none;
  lookup.key.clear();
  append_decoded(lookup.key, key, true);
  return match_key(lookup.key, name);
}

/// Follows the keys of a document as they stream by. A tree would hide a key that stands twice.
class JsonSearch {
 public:
  static constexpr std::size_t max_object_size = npos, max_array_size = npos, max_key_size = npos,
                               max_string_size = npos;
  using Error = boost::json::error_code;
  using Text = boost::json::string_view;

  JsonSearch(std::string_view name, Lookup& lookup) : name_(name), lookup_(lookup) {
    fold_case(name_);
    lookup_.key.clear();
    lookup_.candidate.clear();
  }

  bool on_object_begin(Error&) {
    structure();
    open_[depth_++] = reached_ < name_.size() ? reached_ : npos;
    return true;
  }
  bool on_array_begin(Error&) {
    structure();
    open_[depth_++] = reached_ = npos;
    return true;
  }
  bool on_object_end(std::size_t, Error&) { return close(); }
  bool on_array_end(std::size_t, Error&) { return close(); }

  bool on_key_part(Text part, std::size_t, Error&) {
    if (open_[depth_ - 1] != npos) lookup_.key.append(part.data(), part.size());
    return true;
  }
  bool on_key(Text part, std::size_t size, Error& error) {
    reached_ = open_[depth_ - 1];
    if (reached_ == npos) return true;
    on_key_part(part, size, error);
    // Go and ASP.NET match keys without regard to case.
    fold_case(lookup_.key);
    const std::size_t end = reached_ + lookup_.key.size();
    const bool follows = std::string_view(name_).substr(reached_).starts_with(lookup_.key) &&
                         (end == name_.size() || name_[end] == '.');
    reached_ = follows ? end + 1 : npos;
    lookup_.key.clear();
    return true;
  }

  bool on_string_part(Text part, std::size_t, Error&) {
    if (at_value()) lookup_.candidate.append(part.data(), part.size());
    return true;
  }
  bool on_string(Text part, std::size_t, Error&) {
    return scalar(std::string_view(part.data(), part.size()));
  }
  bool on_int64(std::int64_t number, Text, Error&) { return scalar(number); }
  bool on_uint64(std::uint64_t number, Text, Error&) { return scalar(number); }
  bool on_double(double number, Text, Error&) { return scalar(number); }
  bool on_bool(bool truth, Error&) { return scalar(truth); }
  bool on_null(Error&) { return scalar(""); }

  bool on_document_begin(Error&) { return true; }
  bool on_document_end(Error&) { return true; }
  bool on_number_part(Text, Error&) { return true; }
  bool on_comment_part(Text, Error&) { return true; }
  bool on_comment(Text, Error&) { return true; }

 private:
  [[nodiscard]] bool at_value() const { return reached_ == name_.size() + 1; }

  void structure() {
    if (at_value()) lookup_.accept_structure();
  }
  bool close() {
    --depth_;
    reached_ = npos;
    return true;
  }
  template <class Value>
  bool scalar(const Value& value) {
    if (!at_value()) return true;
    lookup_.candidate += fmt::to_string(value);
    lookup_.accept();
    return true;
  }

  std::string name_;
  Lookup& lookup_;
  std::size_t reached_ = 0;  ///< How much of the name, with a final dot, leads to this value; or npos.
  std::array<std::size_t, max_json_depth + 1> open_{};  ///< The same for each enclosing value.
  std::size_t depth_ = 0;
};

}  // namespace

void Lookup::reset(bool fold_values) {
  state = State::absent;
  folds = fold_values;
  value.clear();
  candidate.clear();
}

void Lookup::accept() {
  if (folds) make_plain_value(candidate);
  if (state == State::absent) {
    state = State::text;
    value = trim(candidate);
  } else if (state == State::structure || value != trim(candidate)) {
    state = State::conflict;
  }
  candidate.clear();
}

void Lookup::accept_structure() {
  state = state == State::absent || state == State::structure ? State::structure : State::conflict;
}

void search_form(std::string_view form, std::string_view name, Lookup& lookup) {
  while (!form.empty()) {
    auto pair = take_until(form, '&');
    // Older backends also end a pair at a semicolon.
    for (auto rest = pair.substr(std::min(pair.size(), pair.find(';'))); !rest.empty();) {
      auto hidden = take_until(rest, ';');
      if (hidden.contains('=') && take_key(hidden, name, lookup) != KeyMatch::none) {
        lookup.state = Lookup::State::conflict;
      }
    }
    const KeyMatch match = take_key(pair, name, lookup);
    if (match == KeyMatch::member) lookup.accept_structure();
    if (match != KeyMatch::whole) continue;
    append_decoded(lookup.candidate, pair, true);
    lookup.accept();
  }
}

bool search_json(std::string_view json, std::string_view name, Lookup& lookup) {
  if (!trim(json, " \t\r\n").starts_with('{')) return false;
  boost::json::parse_options options;
  options.max_depth = max_json_depth;
  boost::json::basic_parser<JsonSearch> parser(options, name, lookup);
  boost::json::error_code error;
  return parser.write_some(false, json.data(), json.size(), error) == json.size() && !error;
}

}  // namespace penstock::policy
