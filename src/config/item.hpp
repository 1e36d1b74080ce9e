#pragma once

#include <fmt/core.h>

#include <initializer_list>
#include <optional>
#include <span>
#include <stdexcept>
#include <type_traits>

#include "penstock/base/address.hpp"
#include "penstock/limit/rule.hpp"
#include "tree.hpp"

namespace penstock::config {

using Words = std::initializer_list<std::string_view>;

/// A value of the document, which may be absent. Each reader gives none for an absent value, and for a wrong
/// one records the fault first, so that reading goes on and all faults are found at once.
class Item {
 public:
  Item(const Node* node, Faults& faults) : node_(node), faults_(&faults) {}

  explicit operator bool() const { return node_ != nullptr; }
  Item operator[](std::string_view key) const;
  [[nodiscard]] Item absent() const { return {nullptr, *faults_}; }
  [[nodiscard]] const std::string& key() const { return node_->key; }
  [[nodiscard]] int line() const { return node_->place.line; }
  [[nodiscard]] bool is_empty() const { return is(Node::Kind::empty); }
  [[nodiscard]] bool is_text() const { return is(Node::Kind::text); }
  [[nodiscard]] bool is_map() const { return is(Node::Kind::map); }
  [[nodiscard]] bool is_list() const { return is(Node::Kind::list); }
  [[nodiscard]] bool is_word(std::string_view word) const { return is_text() && node_->text == word; }

  /// Whether it is a map. Any key but `keys` is a fault.
  bool section(Words keys) const;
  /// The entries of a map whose keys are names.
  [[nodiscard]] std::vector<Item> entries() const;
  /// The items of a list. A single value is a list of one.
  [[nodiscard]] std::vector<Item> list() const;
  /// The same, but an empty list is a fault.
  [[nodiscard]] std::vector<Item> filled_list(std::string_view example) const;
  /// The value under `key`, whose absence is a fault.
  Item require(std::string_view key, std::string_view example) const;
  /// The one of `keys` that is present. Two are a fault, and so is none, given an `example`.
  Item one_of(Words keys, std::string_view example = {}) const;

  /// One line that is not empty. No message repeats it, so it may be a secret.
  [[nodiscard]] std::optional<std::string> text() const;
  [[nodiscard]] std::optional<std::string> lines() const;
  [[nodiscard]] std::optional<std::string> header_name() const;
  [[nodiscard]] std::optional<bool> boolean() const;
  [[nodiscard]] std::optional<std::int64_t> number(std::int64_t least,
                                                   std::int64_t most = limit::max_count) const;
  [[nodiscard]] std::optional<Micros> duration(Micros least = std::chrono::milliseconds(1)) const;
  [[nodiscard]] std::vector<Cidr> ranges() const;

  /// Its place among `words`, which are in the order of the enumeration.
  template <class Enum>
  [[nodiscard]] std::optional<Enum> choice(Words words) const {
    const auto place = place_among(words);
    return place ? std::optional(static_cast<Enum>(*place)) : std::nullopt;
  }
  /// The place of its text, or of its key, among the names that the file defines.
  std::optional<std::uint32_t> names(std::string_view what, std::span<const std::string> defined) const;
  std::optional<std::uint32_t> key_names(std::string_view what, std::span<const std::string> defined) const;
  /// Records a fault unless `name` will do in a header, a metric and a Redis key.
  void check_name(std::string_view name) const;

  /// Its text through `parse`, which throws std::invalid_argument.
  template <class Parse>
  auto parsed(Parse parse) const -> std::optional<std::invoke_result_t<Parse, std::string_view>> {
    try {
      if (const auto written = text()) return parse(*written);
    } catch (const std::invalid_argument& error) {
      fault("{}", error.what());
    }
    return std::nullopt;
  }

  template <class... Args>
  void fault(fmt::format_string<Args...> format, Args&&... args) const {
    faults_->add(*node_, node_->place, fmt::format(format, std::forward<Args>(args)...));
  }
  template <class... Args>
  void key_fault(fmt::format_string<Args...> format, Args&&... args) const {
    faults_->add(*node_, node_->key_place, fmt::format(format, std::forward<Args>(args)...));
  }
  [[nodiscard]] std::size_t faults_so_far() const { return faults_->count(); }

 private:
  [[nodiscard]] bool is(Node::Kind kind) const { return node_ != nullptr && node_->kind == kind; }
  [[nodiscard]] std::string label() const;
  [[nodiscard]] std::optional<std::size_t> place_among(Words words) const;
  [[nodiscard]] bool report_stray(const Node& entry) const;

  const Node* node_;
  Faults* faults_;
  bool cut_at_comma_ = false;
};

bool is_header_name(std::string_view name);

/// Sets `target` if there is a value, and otherwise leaves its default.
template <class Target, class Value>
void assign(Target& target, std::optional<Value> value) {
  if (value) target = static_cast<Target>(std::move(*value));
}

}  // namespace penstock::config
