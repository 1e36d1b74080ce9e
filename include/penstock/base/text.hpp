#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace penstock {

constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }

std::string lowercase(std::string_view text);

namespace detail {

/// Lowers the ASCII letters among a word's bytes, all at once.
template <class Word>
[[gnu::always_inline]] inline Word load_lowered(const char* bytes) {
  constexpr Word each = static_cast<Word>(~Word{}) / 0xff;
  Word word{};
  std::memcpy(&word, bytes, sizeof word);
  const Word low_bits = word & (0x7f * each);
  const Word upper =
      (low_bits + (0x80 - 'A') * each) & ~(low_bits + (0x7f - 'Z') * each) & ~word & (0x80 * each);
  return word | upper >> 2;
}

/// For texts of one size, which is at least that of a Word.
template <class Word>
[[gnu::always_inline]] inline bool same_words(std::string_view a, std::string_view b) {
  const std::size_t last = b.size() - sizeof(Word);
  for (std::size_t at = 0; at < last; at += sizeof(Word)) {
    if (load_lowered<Word>(a.data() + at) != load_lowered<Word>(b.data() + at)) return false;
  }
  return load_lowered<Word>(a.data() + last) == load_lowered<Word>(b.data() + last);
}

}  // namespace detail

/// Each field of each message meets a dozen names here, so with a constant `b` it folds to a few
/// instructions.
[[gnu::always_inline]] constexpr bool iequals(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  if !consteval {
    if (b.size() >= sizeof(std::uint64_t)) return detail::same_words<std::uint64_t>(a, b);
    if (b.size() >= sizeof(std::uint32_t)) return detail::same_words<std::uint32_t>(a, b);
  }
  return std::ranges::equal(a, b, {}, to_lower, to_lower);
}

[[gnu::always_inline]] constexpr bool istarts_with(std::string_view text, std::string_view prefix) {
  return iequals(text.substr(0, prefix.size()), prefix);
}

constexpr std::string_view trim(std::string_view text, std::string_view blanks = " \t") {
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

/// Removes and returns what precedes the next `separator`, or all of `rest`.
constexpr std::string_view take_until(std::string_view& rest, char separator) {
  const auto at = rest.find(separator);
  const auto taken = rest.substr(0, at);
  rest.remove_prefix(at == std::string_view::npos ? rest.size() : at + 1);
  return taken;
}

/// Whether a comma-separated list holds `token`, in any letter case.
constexpr bool list_contains(std::string_view list, std::string_view token) {
  while (!list.empty()) {
    if (iequals(trim(take_until(list, ',')), token)) return true;
  }
  return false;
}

/// All of `text` as a decimal number.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

void append_number(std::string& out, std::int64_t value);

/// Appends a quoted JSON string. Bytes that are not UTF-8 become U+FFFD.
void append_json_string(std::string& out, std::string_view text);

/// `text` with control characters and bytes that are not UTF-8 escaped, for a log line or a terminal.
std::string printable(std::string_view text);

/// Unpadded.
void append_base64url(std::string& out, std::string_view bytes);

/// Reads either alphabet, with or without padding.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace penstock
