#include "penstock/policy/forwarding.hpp"

namespace penstock::policy {
namespace {

/// Removes and returns what follows the last `separator` outside quotes. Reading from the right keeps
/// a client's open quote from swallowing what a proxy appended.
std::string_view take_last(std::string_view& rest, char separator) {
  bool quoted = false;
  std::size_t start = rest.size();
  for (; start > 0 && (quoted || rest[start - 1] != separator); --start) {
    if (rest[start - 1] == '"' && !(quoted && start > 1 && rest[start - 2] == '\\')) quoted = !quoted;
  }
  const auto taken = rest.substr(start);
  rest = rest.substr(0, start == 0 ? 0 : start - 1);
  return trim(taken);
}

/// The `for` of one element of Forwarded (RFC 7239).
std::string_view forwarded_for(std::string_view element) {
  while (!element.empty()) {
    if (const auto pair = take_last(element, ';'); istarts_with(pair, "for=")) return pair.substr(4);
  }
  return {};
}

}  // namespace

std::optional<Address> parse_forwarded_address(std::string_view entry) {
  entry = trim(entry, " \t\"");
  if (entry.starts_with('[')) {
    const auto close = entry.find(']');
    if (close == std::string_view::npos) return std::nullopt;
    entry = entry.substr(1, close - 1);
  } else if (const auto colon = entry.rfind(':'); colon == entry.find(':') || entry.find('.') < colon) {
    entry = entry.substr(0, colon);
  }
  return Address::parse(entry.substr(0, entry.find('%')));
}

Address forwarded_client(Fields fields, std::string_view header, const Address& peer,
                         std::span<const Cidr> trusted) {
  const bool has_parameters = iequals(header, "Forwarded");
  Address client = peer;
  for (auto field = fields.rbegin(); field != fields.rend(); ++field) {
    if (!iequals(field->name, header)) continue;
    for (auto rest = field->value; !rest.empty();) {
      const auto entry = take_last(rest, ',');
      if (entry.empty()) continue;
      const auto address = parse_forwarded_address(has_parameters ? forwarded_for(entry) : entry);
      if (!address) return client;
      client = *address;
      if (!any_contains(trusted, client)) return client;
    }
  }
  return client;
}

}  // namespace penstock::policy
