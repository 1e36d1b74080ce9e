#include "penstock/policy/spelling.hpp"

#include <boost/nowide/utf/utf.hpp>

#include <array>
#include <clocale>
#include <cwctype>

#include "penstock/base/text.hpp"

namespace penstock::policy {
namespace {

using namespace std::string_view_literals;
namespace utf = boost::nowide::utf;

constexpr std::string_view ascii_blanks = " \t\n\v\f\r\x1c\x1d\x1e\x1f\0"sv;
constexpr std::string_view any_slash = "/\0"sv;

constexpr bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_dots(std::string_view segment) { return segment == "." || segment == ".."; }

constexpr int hex_value(char c) {
  if (is_digit(c)) return c - '0';
  return to_lower(c) >= 'a' && to_lower(c) <= 'f' ? to_lower(c) - 'a' + 10 : -1;
}

/// All that JavaScript's, Python's or PHP's trim removes beyond ASCII.
std::size_t wide_blank_length(std::string_view text, bool at_end) {
  static constexpr std::array blanks{"\u0085"sv, "\u00a0"sv, "\u1680"sv, "\u2000"sv, "\u2001"sv,
                                     "\u2002"sv, "\u2003"sv, "\u2004"sv, "\u2005"sv, "\u2006"sv,
                                     "\u2007"sv, "\u2008"sv, "\u2009"sv, "\u200a"sv, "\u2028"sv,
                                     "\u2029"sv, "\u202f"sv, "\u205f"sv, "\u3000"sv, "\ufeff"sv};
  if (text.empty() || is_ascii(at_end ? text.back() : text.front())) return 0;
  for (const auto blank : blanks) {
    if (at_end ? text.ends_with(blank) : text.starts_with(blank)) return blank.size();
  }
  return 0;
}

std::string_view without_blanks(std::string_view text) {
  for (;;) {
    text = trim(text, ascii_blanks);
    if (const auto front = wide_blank_length(text, false)) {
      text.remove_prefix(front);
    } else if (const auto back = wide_blank_length(text, true)) {
      text.remove_suffix(back);
    } else {
      return text;
    }
  }
}

/// Servlet containers drop `;name=value` from a segment, and some routers trim it.
std::string_view without_parameters(std::string_view segment) {
  return trim(segment.substr(0, segment.find(';')), ascii_blanks.substr(0, ascii_blanks.size() - 1));
}

/// Decodes the text between two real slashes. False if it holds a NUL, where C strings would end.
bool append_segment(std::string& out, std::string_view written) {
  const auto start = out.size();
  append_decoded(out, written);
  const bool whole = out.find('\0', start) == std::string::npos;
  std::replace_if(
      out.begin() + static_cast<std::ptrdiff_t>(start), out.end(),
      [](char c) { return c == '/' || c == '\\'; }, soft_slash);
  return whole;
}

/// Whether only some backends see a dot segment here, as in `..%2F` or `..;`.
bool hides_dots(std::string_view segment) {
  if (is_dots(segment)) return false;
  while (!segment.empty()) {
    if (is_dots(without_parameters(take_until(segment, soft_slash)))) return true;
  }
  return false;
}

}  // namespace

void append_decoded(std::string& out, std::string_view text, bool plus_is_space) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '%' && at + 2 < text.size() && hex_value(text[at + 1]) >= 0 &&
        hex_value(text[at + 2]) >= 0) {
      out += static_cast<char>(hex_value(text[at + 1]) * 16 + hex_value(text[at + 2]));
      at += 2;
    } else {
      out += plus_is_space && text[at] == '+' ? ' ' : text[at];
    }
  }
}

void fold_case(std::string& text) {
  std::ranges::transform(text, text.begin(), to_lower);
  if (std::ranges::all_of(text, is_ascii)) return;
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (unicode == nullptr) return;
  std::string folded;
  for (auto at = text.cbegin(); at != text.cend();) {
    auto next = at;
    const auto code = utf::utf_traits<char>::decode(next, text.cend());
    if (code == utf::illegal || code == utf::incomplete) {
      folded += *at++;
      continue;
    }
    // Through upper case, so that letters with two lower forms (s and long s) meet.
    utf::utf_traits<char>::encode(towlower_l(towupper_l(code, unicode), unicode), std::back_inserter(folded));
    at = next;
  }
  text = folded;
}

void make_plain_value(std::string& text) {
  text = without_blanks(text);
  fold_case(text);
}

std::string_view bare_host(std::string_view host) {
  host = host.substr(0, host.starts_with('[') ? host.find(']') + 1 : host.find(':'));
  return host.substr(0, host.find_last_not_of('.') + 1);
}

std::string plain_segment(std::string_view written) {
  std::string segment;
  append_segment(segment, written);
  fold_case(segment);
  return segment;
}

std::string_view captured_value(std::string_view segment, bool last) {
  const auto is_number = [](std::string_view text) {
    return !text.empty() && std::ranges::all_of(text, is_digit);
  };
  segment = without_parameters(segment);
  // Any other suffix may be part of a name: `jo.kim` and `jo.lee` are two users.
  if (const auto dot = segment.rfind('.'); last && dot != std::string_view::npos && dot > 0) {
    const auto suffix = segment.substr(dot + 1);
    if (list_contains("json,xml,html,csv,txt,yaml,js,rss,atom", suffix) ||
        (is_number(segment.substr(0, dot)) && !is_number(suffix))) {
      segment = segment.substr(0, dot);
    }
  }
  if (is_number(segment)) segment.remove_prefix(std::min(segment.find_first_not_of('0'), segment.size() - 1));
  return segment;
}

std::string path_text(Segments segments) {
  std::string text;
  for (const auto segment : segments) {
    text += '/';
    for (const char c : segment) text += c == soft_slash ? "%2F"sv : std::string_view(&c, 1);
  }
  return text.empty() ? "/" : text;
}

bool PathReadings::read(std::string_view path) { return read_plain(path) || read_unusual(path); }

Segments PathReadings::operator[](std::size_t index) const {
  const std::size_t begin = index == 0 ? 0 : ends_[index - 1];
  return Segments(segments_).subspan(begin, ends_[index] - begin);
}

/// One pass over the usual path, which needs only its case folded.
bool PathReadings::read_plain(std::string_view path) {
  // Zero for a character that needs more.
  static constexpr auto folded = [] {
    std::array<char, 256> table{};
    for (char c = '!'; c <= '~'; ++c) table[c] = "%;\\#"sv.contains(c) ? '\0' : to_lower(c);
    return table;
  }();
  if (text_.size() < path.size()) text_.resize(path.size());
  segments_.clear();
  char* const text = text_.data();
  std::size_t start = 0;
  for (std::size_t at = 0; at <= path.size(); ++at) {
    const char c = at < path.size() ? folded[static_cast<unsigned char>(path[at])] : '/';
    if (c == '\0') return false;
    if (c != '/') {
      text[at] = c;
      continue;
    }
    const std::string_view segment(text + start, at - start);
    if (is_dots(segment)) return false;
    if (!segment.empty()) segments_.push_back(segment);
    start = at + 1;
  }
  ends_.assign(1, segments_.size());
  return true;
}

bool PathReadings::read_unusual(std::string_view path) {
  text_.clear();
  segments_.clear();
  ends_.clear();
  if (path.contains('#')) return false;
  bool has_dots = false;
  bool has_parameters = false;
  while (!path.empty()) {
    const auto start = text_.size();
    if (!append_segment(text_, take_until(path, '/'))) return false;
    const auto segment = std::string_view(text_).substr(start);
    if (hides_dots(segment)) return false;
    has_dots |= is_dots(segment);
    has_parameters |= segment.find_first_of("; \t\n\v\f\r\x1c\x1d\x1e\x1f") != std::string_view::npos;
    text_ += '/';
  }
  fold_case(text_);
  const bool has_soft = text_.contains(soft_slash);
  for (int split = 0; split <= int{has_soft}; ++split) {
    for (int strip = 0; strip <= int{has_parameters}; ++strip) {
      add_reading(split == 1, strip == 1, Dots::resolve);
      if (!has_dots) continue;
      add_reading(split == 1, strip == 1, Dots::resolve_over_empty);
      add_reading(split == 1, strip == 1, Dots::keep);
    }
  }
  return true;
}

void PathReadings::add_reading(bool split_soft, bool strip_parameters, Dots dots) {
  const std::size_t begin = segments_.size();
  for (std::string_view rest = text_; !rest.empty();) {
    auto segment = rest.substr(0, split_soft ? rest.find_first_of(any_slash) : rest.find('/'));
    rest.remove_prefix(segment.size() + 1);
    if (strip_parameters) segment = without_parameters(segment);
    if (dots != Dots::keep && is_dots(segment)) {
      if (segment == ".." && segments_.size() > begin) segments_.pop_back();
    } else if (!segment.empty() || dots == Dots::resolve_over_empty) {
      // `/a//../b` is `/b` where slashes are merged first, and `/a/b` by RFC 3986.
      segments_.push_back(segment);
    }
  }
  segments_.erase(std::remove(segments_.begin() + static_cast<std::ptrdiff_t>(begin), segments_.end(), ""sv),
                  segments_.end());
  for (std::size_t earlier = 0; earlier < size(); ++earlier) {
    if (std::ranges::equal((*this)[earlier], Segments(segments_).subspan(begin)))
      return segments_.resize(begin);
  }
  ends_.push_back(segments_.size());
}

}  // namespace penstock::policy
