#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace penstock::policy {

/// What a query, a cookie line or a body holds under one name.
struct Lookup {
  enum class State : std::uint8_t { absent, text, structure, conflict };

  State state = State::absent;
  bool folds = false;  ///< Values are trimmed and case-folded.
  std::string value;
  std::string candidate;  ///< Where a value is put together for accept().
  std::string key;        ///< Scratch.

  void reset(bool fold_values);
  /// Takes `candidate` as one occurrence. One that differs from an earlier one is a conflict.
  void accept();
  /// Takes an array or an object as one occurrence.
  void accept_structure();
};

/// Searches a query or a form for `name`, in each spelling that some backend takes for it.
void search_form(std::string_view form, std::string_view name, Lookup& lookup);

inline constexpr std::size_t max_json_depth = 128;

/// Searches a JSON object for `name`, whose dots reach into objects. False if it is not a JSON object.
[[nodiscard]] bool search_json(std::string_view json, std::string_view name, Lookup& lookup);

}  // namespace penstock::policy
