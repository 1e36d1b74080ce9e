#include "endpoints.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace penstock::replay {
namespace {

constexpr std::string_view id_mark = "{}";
constexpr std::size_t most_segments = 12;
constexpr std::size_t longest_word = 40;
/// Past this many, new shapes are lumped together. POST has room for as many more, so that logins are found.
constexpr std::size_t most_shapes = 50'000;
/// A place in a path holds ids if it has this many values that each get only a sliver of its requests.
constexpr std::size_t many_values = 50;
constexpr std::uint64_t slivers_in_a_whole = 20;

constexpr std::string_view login_words =
    "login,logon,signin,signon,signup,register,session,sessions,auth,authenticate,token,password,passwd,otp,"
    "totp,"
    "2fa,mfa,xmlrpc";
constexpr std::string_view asset_extensions =
    "js,mjs,css,map,png,jpg,jpeg,gif,svg,webp,avif,ico,woff,woff2,ttf";

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_alphanumeric(char c) { return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'z'); }

/// `v1`, `oauth2` and `2fa` are words; `7`, `7.json`, `cus_9s6xKz1` and a UUID are ids.
bool is_word(std::string_view segment) {
  const auto is_plain = [](char c) {
    return is_alphanumeric(c) || c == '-' || c == '.' || c == '_' || c == '~';
  };
  const auto digits = static_cast<std::size_t>(std::ranges::count_if(segment, is_digit));
  const auto stem = segment.substr(0, segment.find('.', 1));
  return segment.size() <= longest_word && std::ranges::all_of(segment, is_plain) &&
         std::ranges::any_of(stem, [](char c) { return is_alphanumeric(c) && !is_digit(c); }) &&
         digits < (segment.size() >= 16 ? 2 : 3);
}

bool names_login(std::string_view segment) {
  std::string joined;  // For `sign-in` and `log_in`.
  std::string words(segment);
  std::ranges::replace_if(words, [](char c) { return c == '_' || c == '.'; }, '-');
  for (std::string_view rest = words; !rest.empty();) {
    const auto word = take_until(rest, '-');
    joined += word;
    if (list_contains(login_words, word) || list_contains(login_words, joined)) return true;
  }
  return false;
}

/// `GET /users/{}/orders`.
void write_shape(std::string& out, std::string_view method, std::string_view path, std::size_t depth) {
  out = iequals(method, "HEAD") ? "GET" : method;
  out += ' ';
  while (!path.empty() && depth > 0) {
    auto segment = take_until(path, '/');
    segment = take_until(segment, ';');
    if (segment.empty() || segment == ".") continue;
    out += '/';
    std::ranges::transform(is_word(segment) ? segment : id_mark, std::back_inserter(out), to_lower);
    --depth;
  }
  if (!path.empty()) out += "/*";
}

std::string prefix_of(const Endpoint& endpoint, std::size_t depth) {
  return fmt::format("{} {}", endpoint.method, fmt::join(std::span(endpoint.segments).first(depth), "/"));
}

void mark_frequent_ids(std::vector<Endpoint>& shapes, std::size_t depth) {
  struct Place {
    HashMap<std::string, std::uint64_t> served_by_value;
    std::uint64_t served = 0;
    std::size_t slivers = 0;

    [[nodiscard]] bool is_sliver(std::uint64_t count) const { return count * slivers_in_a_whole <= served; }
  };
  HashMap<std::string, Place> places;
  for (const Endpoint& shape : shapes) {
    if (shape.segments.size() <= depth) continue;
    Place& place = places[prefix_of(shape, depth)];
    place.served_by_value[shape.segments[depth]] += shape.served;
    place.served += shape.served;
  }
  for (auto& [prefix, place] : places) {
    for (const auto& [value, served] : place.served_by_value)
      place.slivers += served > 0 && place.is_sliver(served);
  }
  for (Endpoint& shape : shapes) {
    if (shape.segments.size() <= depth || shape.is_login() || shape.is_asset()) continue;
    const Place& place = places.at(prefix_of(shape, depth));
    std::string& value = shape.segments[depth];
    if (place.slivers >= many_values && place.is_sliver(place.served_by_value.at(value)) && value != "*")
      value = id_mark;
  }
}

}  // namespace

std::string Endpoint::match() const {
  std::string path;
  int ids = 0;
  for (const std::string& segment : segments) {
    path += '/';
    path += segment != id_mark ? segment : ++ids == 1 ? "{id}" : fmt::format("{{id{}}}", ids);
  }
  return fmt::format("{} {}", method, path.empty() ? "/" : path);
}

std::string Endpoint::name() const {
  std::string name;
  for (const std::string& segment : segments) {
    for (const char c : segment.substr(0, segment.find('.', 1)) + '-') {
      if (is_alphanumeric(c) || (!name.empty() && name.back() != '-')) name += is_alphanumeric(c) ? c : '-';
    }
  }
  name = trim(std::string_view(name).substr(0, longest_word), "-");
  if (name.empty()) return "root";
  // YAML takes these for something other than a name.
  const bool is_reserved = is_digit(name.front()) || list_contains("null,true,false,yes,no,on,off,y,n", name);
  return is_reserved ? "path-" + name : name;
}

bool Endpoint::is_login() const {
  if (method != "POST" || segments.empty()) return false;
  // `/auth/verify` and `/password/reset` say it one segment earlier.
  const bool under_login =
      segments.size() > 1 && segments.back() != id_mark && names_login(segments.end()[-2]);
  return under_login || names_login(segments.back());
}

bool Endpoint::is_asset() const {
  return !segments.empty() && segments.back().contains('.') &&
         list_contains(asset_extensions,
                       std::string_view(segments.back()).substr(segments.back().rfind('.') + 1));
}

std::uint32_t Endpoints::add(const Entry& entry) {
  const auto path = entry.target.substr(0, entry.target.find('?'));
  write_shape(shape_, entry.method, path, most_segments);
  const bool cut =
      shapes_.size() >= most_shapes * (entry.method == "POST" ? 2 : 1) && !shapes_.contains(shape_);
  if (cut) write_shape(shape_, entry.method, path, 0);
  const std::uint32_t number = shapes_.number(shape_);
  if (number == seen_.size()) seen_.push_back({{std::string(entry.method), std::string(path)}});
  Seen& seen = seen_[number];
  ++seen.requests;
  if (!cut && entry.status != 404 && entry.status != 405 && path != "*") ++seen.served;
  return number;
}

Endpoints::Grouping Endpoints::group() const {
  std::vector<Endpoint> shapes;
  for (std::uint32_t number = 0; number < shapes_.size(); ++number) {
    std::string_view rest = shapes_[number];
    Endpoint& shape = shapes.emplace_back(Endpoint{.method = std::string(take_until(rest, ' ')),
                                                   .requests = seen_[number].requests,
                                                   .served = seen_[number].served});
    for (take_until(rest, '/'); !rest.empty();) shape.segments.emplace_back(take_until(rest, '/'));
  }
  // The first segment is left alone: a site's own pages are many, and no one endpoint.
  for (std::size_t depth = 1; depth < most_segments; ++depth) mark_frequent_ids(shapes, depth);

  Grouping grouping;
  Numbering<std::string> matches;
  for (const Endpoint& shape : shapes) {
    const std::uint32_t number = matches.number(shape.match());
    if (number == grouping.endpoints.size()) grouping.endpoints.push_back({shape.method, shape.segments});
    grouping.endpoints[number].requests += shape.requests;
    grouping.endpoints[number].served += shape.served;
    grouping.endpoint_of_shape.push_back(number);
  }
  return grouping;
}

}  // namespace penstock::replay
