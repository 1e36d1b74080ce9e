#include <cstring>

#include "line_parser.hpp"
#include "timestamp.hpp"

namespace penstock::replay {
namespace {

constexpr auto npos = std::string_view::npos;

constexpr bool is_letter(char c) { return to_lower(c) >= 'a' && to_lower(c) <= 'z'; }

/// Undoes nginx's `\x22` and Apache's `\"`, `\\` and `\n`.
void unescape(std::string_view text, std::string& out) {
  out.clear();
  for (auto at = text.find('\\'); at != npos && at + 1 < text.size(); at = text.find('\\')) {
    out += text.substr(0, at);
    const char mark = text[at + 1];
    text.remove_prefix(at + 2);
    const auto digits = text.substr(0, 2);
    unsigned char byte = 0;
    if (mark == 'x' && std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.begin() + 2) {
      out += static_cast<char>(byte);
      text.remove_prefix(2);
    } else {
      const auto control = std::string_view("btnvfr").find(mark);
      out += control == npos ? mark : static_cast<char>('\b' + control);
    }
  }
  out += text;
}

/// Removes the next quoted field, and what precedes it. `spare` holds the result if it has escapes.
std::optional<std::string_view> take_quoted(std::string_view& rest, std::string& spare) {
  take_until(rest, '"');
  auto end = rest.find('"');
  if (end == npos) return std::nullopt;
  auto field = rest.substr(0, end);
  if (field.contains('\\')) {
    end = 0;
    while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2 : 1;
    if (end >= rest.size()) return std::nullopt;
    unescape(rest.substr(0, end), spare);
    field = spare;
  }
  rest.remove_prefix(end + 1);
  return field;
}

bool is_host_name(std::string_view text) {
  return std::ranges::any_of(text, is_letter) && std::ranges::all_of(text, [](char c) {
           return is_letter(c) || (c >= '0' && c <= '9') || c == '.' || c == '-' || c == '_';
         });
}

/// A /64 of its own in 100::/8, which no client has.
Address stand_in_for(std::string_view name) {
  const std::uint64_t hash = std::hash<std::string>{}(lowercase(name));
  Address address;
  std::memcpy(address.bytes.data(), &hash, sizeof hash);
  address.bytes[0] = 1;
  return address;
}

/// `front` is `[VHOST ]CLIENT IDENT USER`.
Flaw read_client(std::string_view front, Entry& entry) {
  auto first = take_until(front, ' ');
  // Some formats log X-Forwarded-For in the client's place.
  if (first.ends_with(',')) first.remove_suffix(1);
  const auto second = take_until(front, ' ');
  const bool virtual_host = second != "-" && front.contains(' ');
  if (const auto behind_host = virtual_host ? parse_peer(second) : std::nullopt) {
    if (const auto forwarded = Address::parse(first)) {
      entry.peer = *forwarded;
    } else {
      entry.host = first;
      entry.peer = *behind_host;
    }
  } else if (const auto peer = parse_peer(first)) {
    entry.peer = *peer;
  } else if (is_host_name(first) || first == "unix:") {
    entry.peer_name = first;
    entry.peer = stand_in_for(first);
  } else {
    return "it does not start with the client's address";
  }
  return std::nullopt;
}

Flaw read_request_line(std::string_view request, Entry& entry) {
  const auto method = take_until(request, ' ');
  if (const auto last = request.rfind(' '); last != npos) {
    if (!request.substr(last + 1).starts_with("HTTP/")) return "no HTTP request";
    request = request.substr(0, last);
  }
  return set_request(method, trim(request), entry);
}

}  // namespace

std::optional<Address> parse_peer(std::string_view text) {
  if (const auto bare = Address::parse(text)) return bare;
  if (text.starts_with('[')) {
    text = text.substr(1, text.find(']') - 1);
  } else if (text.find(':') == text.rfind(':')) {
    text = take_until(text, ':');
  }
  return Address::parse(take_until(text, '%'));
}

Flaw set_request(std::string_view method, std::string_view target, Entry& entry) {
  if (!target.starts_with('/') && (istarts_with(target, "http://") || istarts_with(target, "https://"))) {
    target.remove_prefix(target.find("//") + 2);
    entry.host = target.substr(0, target.find_first_of("/?"));
    target.remove_prefix(entry.host.size());
    if (!target.starts_with('/')) target = "/";
  }
  const bool is_method = !method.empty() && std::ranges::all_of(method, [](char c) {
    return is_letter(c) || c == '-' || c == '_';
  });
  if (!is_method || !(target.starts_with('/') || (target == "*" && method == "OPTIONS")))
    return "no HTTP request";
  entry.method = method;
  entry.target = target;
  return std::nullopt;
}

std::optional<int> response_status(std::int64_t logged) {
  if (logged < 100 || logged > 599 || logged == 444 || logged == 499) return std::nullopt;
  return static_cast<int>(logged);
}

Flaw CommonLogParser::parse(std::string_view line, Entry& entry) {
  const auto open = line.find(" [");
  const auto close = line.find(']', open);
  if (close == npos) return "neither the common or combined format nor one JSON object a line";
  if (const auto stamp = line.substr(open + 2, close - open - 2); stamp != stamp_) {
    stamp_ = stamp;
    stamp_time_ = parse_timestamp(stamp);
  }
  if (!stamp_time_) return "the time is not like [29/Jan/2025:13:05:09 +0000]";
  entry.time = *stamp_time_;
  if (const Flaw flaw = read_client(line.substr(0, open), entry)) return flaw;

  line.remove_prefix(close + 1);
  const auto request = take_quoted(line, unescaped_.back());
  if (!request) return "no request in quotes";
  if (const Flaw flaw = read_request_line(*request, entry)) return flaw;

  auto after_request = trim(line);
  entry.status = response_status(parse_number<int>(take_until(after_request, ' ')).value_or(0));
  read_logged_headers(line, entry);
  return std::nullopt;
}

/// The combined format has the first two, and the `main` format that nginx ships adds the third.
void CommonLogParser::read_logged_headers(std::string_view rest, Entry& entry) {
  static constexpr std::array<std::string_view, 3> names{"Referer", "User-Agent", "X-Forwarded-For"};
  std::size_t count = 0;
  for (std::size_t at = 0; at < names.size(); ++at) {
    const auto value = take_quoted(rest, unescaped_[at]);
    if (!value) break;
    const bool is_other_field = at == 2 && !parse_peer(trim(value->substr(value->rfind(',') + 1)));
    if (*value != "-" && !is_other_field) fields_[count++] = {names[at], *value};
  }
  entry.fields = {fields_.data(), count};
}

}  // namespace penstock::replay
