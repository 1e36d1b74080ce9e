#include "penstock/policy/pattern.hpp"

#include <fmt/format.h>

#include <array>
#include <stdexcept>

#include "penstock/base/text.hpp"

namespace penstock::policy {
namespace {

constexpr auto method_names = std::to_array<std::string_view>(
    {"GET",   "POST",   "PUT",        "DELETE",   "PATCH",     "HEAD",       "OPTIONS",
     "QUERY", "TRACE",  "PURGE",      "PROPFIND", "PROPPATCH", "MKCOL",      "COPY",
     "MOVE",  "LOCK",   "UNLOCK",     "REPORT",   "SEARCH",    "LINK",       "UNLINK",
     "MERGE", "NOTIFY", "MKCALENDAR", "ACL",      "SUBSCRIBE", "UNSUBSCRIBE"});
constexpr Methods other_method = Methods{1} << method_names.size();
constexpr auto npos = std::string_view::npos;

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char c) {
    return std::isalnum(c) || punctuation.contains(static_cast<char>(c));
  });
}

Methods parse_methods(std::string_view list) {
  if (list.empty() || list == "*") return all_methods;
  Methods methods = 0;
  while (!list.empty()) {
    const auto name = list.substr(0, list.find_first_of(", \t|"));
    list.remove_prefix(std::min(list.size(), name.size() + 1));
    if (name.empty()) continue;
    if (!is_known_method(name)) {
      throw std::invalid_argument(fmt::format(
          "\"{}\" is not an HTTP method; write methods such as GET,POST, or none to match them all", name));
    }
    methods |= method_bit(name);
  }
  if (methods == 0)
    throw std::invalid_argument("a comma stands where a method should; write \"GET,POST /path\"");
  return methods & method_bit("GET") ? methods | method_bit("HEAD") : methods;
}

std::string parse_host(std::string_view host) {
  if (host.empty() || host == "*") return {};
  if (is_known_method(host.substr(host.rfind(',') + 1))) {
    throw std::invalid_argument(fmt::format("a space is missing after the method; write \"{} /path\"", host));
  }
  const auto name = host.starts_with("*.") ? host.substr(2) : host;
  const bool ipv6 = host.starts_with('[') && host.ends_with(']');
  if (!ipv6 && !is_made_of(name, ".-_")) {
    throw std::invalid_argument(fmt::format(
        "\"{}\" is not a host; write api.example.com or *.example.com, with no scheme or port", host));
  }
  return lowercase(bare_host(host));
}

void add_segment(Pattern& pattern, std::string_view written) {
  if (pattern.rest)
    throw std::invalid_argument("* stands only at the end of a path; write {name} for one segment");
  if (written == "*") {
    pattern.rest = true;
  } else if (const auto name = written.substr(1, written.size() - 2);
             written.starts_with('{') && written.ends_with('}') && is_made_of(name, "_-")) {
    if (pattern.capture(name)) {
      throw std::invalid_argument(
          fmt::format("{} stands twice in the path; give each its own name", written));
    }
    pattern.segments.push_back({std::string(name), true});
  } else if (written.find_first_of("*{}") != npos || written.starts_with(':')) {
    throw std::invalid_argument(fmt::format(
        "\"{}\" is not a pattern; write {{name}} for one whole segment, or end in /* for the rest", written));
  } else if (written.find_first_of("?#;") != npos) {
    throw std::invalid_argument(
        "a path ends before any ?, # or ;, so leave that out; test a query with when: {query.NAME: VALUE}");
  } else if (written.find_first_of(" \t") != npos) {
    throw std::invalid_argument(
        "a route has one path, with no space in it; write %20 for a space, or a second route");
  } else if (auto plain = plain_segment(written); plain == "." || plain == "..") {
    throw std::invalid_argument("the path has a dot segment; write the path that it resolves to");
  } else {
    pattern.segments.push_back({std::move(plain), false});
  }
}

}  // namespace

Methods method_bit(std::string_view method) {
  const auto found = std::ranges::find_if(method_names, [&](auto name) { return iequals(name, method); });
  return Methods{1} << (found - method_names.begin());
}

bool is_known_method(std::string_view method) { return method_bit(method) != other_method; }

Pattern Pattern::parse(std::string_view text) {
  const auto slash = text.find('/');
  if (slash == npos) {
    throw std::invalid_argument(fmt::format(
        "\"{}\" has no path; write [METHODS ][HOST]/path, such as \"POST /login\" or \"/*\"", text));
  }
  const auto host_start = text.substr(0, slash).find_last_of(" \t") + 1;
  Pattern pattern;
  pattern.methods = parse_methods(trim(text.substr(0, host_start)));
  pattern.host = parse_host(text.substr(host_start, slash - host_start));
  for (auto path = trim(text.substr(slash)); !path.empty();) {
    if (const auto written = take_until(path, '/'); !written.empty()) add_segment(pattern, written);
    if (pattern.segments.size() > max_segments) {
      throw std::invalid_argument(
          fmt::format("the path is too deep; write at most {} segments", max_segments));
    }
  }
  return pattern;
}

bool Pattern::matches_host(std::string_view name) const {
  if (!host.starts_with('*')) return host.empty() || iequals(host, name);
  const auto suffix = std::string_view(host).substr(1);
  return name.size() > suffix.size() && iequals(name.substr(name.size() - suffix.size()), suffix);
}

std::optional<std::size_t> Pattern::capture(std::string_view name) const {
  for (std::size_t at = 0; at < segments.size(); ++at) {
    if (segments[at].captures && segments[at].text == name) return at;
  }
  return std::nullopt;
}

bool Pattern::covers(const Pattern& other) const {
  if (rest ? segments.size() > other.segments.size()
           : other.rest || segments.size() != other.segments.size()) {
    return false;
  }
  return matches_host(other.host) && std::equal(segments.begin(), segments.end(), other.segments.begin(),
                                                [](const auto& own, const auto& its) {
                                                  return own.captures ||
                                                         (!its.captures && own.text == its.text);
                                                });
}

bool Pattern::overlaps(const Pattern& other) const {
  if (segments.size() > other.segments.size()) return other.overlaps(*this);
  return (methods & other.methods) != 0 && (rest || segments.size() == other.segments.size()) &&
         (matches_host(other.host) || other.matches_host(host)) &&
         std::equal(segments.begin(), segments.end(), other.segments.begin(),
                    [](const auto& own, const auto& its) {
                      return own.captures || its.captures || own.text == its.text;
                    });
}

void RouteIndex::add(const Pattern& pattern, std::uint32_t route) {
  std::uint32_t at = 0;
  for (const Pattern::Segment& segment : pattern.segments) {
    std::uint32_t& child = segment.captures ? nodes_[at].capture : nodes_[at].literals[segment.text];
    if (child == 0) child = static_cast<std::uint32_t>(nodes_.size());
    at = child;
    if (at == nodes_.size()) nodes_.emplace_back();
  }
  (pattern.rest ? nodes_[at].taking_rest : nodes_[at].ending_here).push_back(route);
  if (!pattern.segments.empty() && !pattern.segments.back().captures) {
    endings_.insert(pattern.segments.back().text);
    longest_ending_ = std::max(longest_ending_, pattern.segments.back().text.size());
  }
}

void RouteIndex::find(Segments path, std::vector<std::uint32_t>& routes) const {
  routes.clear();
  collect(nodes_.front(), path, routes);
  if (routes.size() > 1) std::ranges::sort(routes);
}

void RouteIndex::collect(const Node& node, Segments path, std::vector<std::uint32_t>& routes) const {
  for (const auto route : node.taking_rest) routes.push_back(route);
  if (path.empty()) {
    for (const auto route : node.ending_here) routes.push_back(route);
    return;
  }
  if (node.capture != 0) collect(nodes_[node.capture], path.subspan(1), routes);
  if (node.literals.empty()) return;
  if (const auto child = node.literals.find(path.front()); child != node.literals.end()) {
    collect(nodes_[child->second], path.subspan(1), routes);
  }
}

}  // namespace penstock::policy
