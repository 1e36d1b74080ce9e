#include "penstock/base/text.hpp"

#include <fmt/format.h>
#include <boost/beast/core/detail/base64.hpp>
#include <boost/nowide/utf/utf.hpp>

namespace penstock {
namespace {

namespace base64 = boost::beast::detail::base64;
namespace utf = boost::nowide::utf;

struct Character {
  std::string_view bytes;
  std::optional<utf::code_point> code;  ///< None for a byte that is not UTF-8.
};

Character take_character(std::string_view& rest) {
  const char* end = rest.data();
  const auto code = utf::utf_traits<char>::decode(end, rest.data() + rest.size());
  const bool valid = code != utf::illegal && code != utf::incomplete;
  const auto bytes = rest.substr(0, valid ? end - rest.data() : 1);
  rest.remove_prefix(bytes.size());
  return {bytes, valid ? std::optional(code) : std::nullopt};
}

constexpr bool is_control(utf::code_point code) { return code < 0x20 || (code >= 0x7f && code < 0xa0); }

}  // namespace

std::string lowercase(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), to_lower);
  return lower;
}

void append_number(std::string& out, std::int64_t value) {
  const fmt::format_int digits(value);
  out.append(digits.data(), digits.size());
}

void append_json_string(std::string& out, std::string_view text) {
  out += '"';
  for (;;) {
    const auto plain = static_cast<std::size_t>(
        std::ranges::find_if(text,
                             [](unsigned char c) { return c < 0x20 || c > 0x7e || c == '"' || c == '\\'; }) -
        text.begin());
    out += text.substr(0, plain);
    text.remove_prefix(plain);
    if (text.empty()) break;
    const auto [bytes, code] = take_character(text);
    if (!code || is_control(*code)) {
      out += fmt::format("\\u{:04x}", code.value_or(0xfffd));
    } else {
      if (bytes.size() == 1) out += '\\';
      out += bytes;
    }
  }
  out += '"';
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto [bytes, code] = take_character(text);
    if (code && !is_control(*code)) {
      out += bytes;
    } else {
      for (const unsigned char byte : bytes) out += fmt::format("\\x{:02x}", byte);
    }
  }
  return out;
}

void append_base64url(std::string& out, std::string_view bytes) {
  const auto start = out.size();
  out.resize(start + base64::encoded_size(bytes.size()));
  base64::encode(out.data() + start, bytes.data(), bytes.size());
  out.resize(start + (bytes.size() * 4 + 2) / 3);
  for (auto at = start; at < out.size(); ++at) {
    out[at] = out[at] == '+' ? '-' : out[at] == '/' ? '_' : out[at];
  }
}

std::optional<std::string> decode_base64(std::string_view text) {
  std::string standard(text.substr(0, text.find_last_not_of('=') + 1));
  std::ranges::replace(standard, '-', '+');
  std::ranges::replace(standard, '_', '/');
  std::string bytes(standard.size(), '\0');
  const auto [written, read] = base64::decode(bytes.data(), standard.data(), standard.size());
  if (read != standard.size() || read % 4 == 1) return std::nullopt;
  bytes.resize(written);
  return bytes;
}

}  // namespace penstock
