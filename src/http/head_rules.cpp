#include "head_rules.hpp"

#include <boost/container/static_vector.hpp>
#include <cctype>
#include <utility>

namespace penstock::http {
namespace {

constexpr Fault unclear_framing{400, "The length of the body is unclear."};

struct Repeatable {
  std::string_view last;
  int lines = 0;

  void add(std::string_view value) {
    last = value;
    ++lines;
  }
};

struct HopFields {
  boost::container::static_vector<std::string_view, 32> named;  ///< By Connection.
  bool names_too_many = false;
  bool close = false;
  bool keep_alive = false;
  bool upgrading = false;
  Repeatable transfer_encoding;
  Repeatable upgrade;

  /// Whether the field belongs to this hop.
  bool take(const Field& field) {
    if (iequals(field.name, "connection")) {
      for (auto options = field.value; !options.empty();) add_option(trim(take_until(options, ',')));
    } else if (iequals(field.name, "transfer-encoding")) {
      transfer_encoding.add(field.value);
    } else if (iequals(field.name, "upgrade")) {
      upgrade.add(field.value);
    } else {
      return iequals(field.name, "content-length") || iequals(field.name, "keep-alive") ||
             iequals(field.name, "te") || iequals(field.name, "proxy-connection") ||
             iequals(field.name, "trailer");
    }
    return true;
  }

  void add_option(std::string_view option) {
    if (iequals(option, "keep-alive")) {
      keep_alive = true;
    } else if (iequals(option, "close")) {
      close = true;
    } else if (iequals(option, "upgrade")) {
      upgrading = true;
    } else if (named.size() == named.capacity()) {
      names_too_many = true;
    } else if (!iequals(option, "host")) {
      named.push_back(option);
    }
  }
};

std::optional<Fault> take_hop_fields(Head& head, HopFields& hop) {
  std::erase_if(head.fields, [&](const Field& field) { return hop.take(field); });
  if (hop.names_too_many) return Fault{400, "Connection names more than 32 fields."};
  for (const auto name : hop.named) {
    std::erase_if(head.fields, [&](const Field& field) { return iequals(field.name, name); });
  }
  head.keep_alive = !hop.close && (!head.http_1_0 || hop.keep_alive);
  return std::nullopt;
}

Framing framing_by_length(const Head& head) {
  return head.content_length > 0U ? Framing::length : Framing::none;
}

std::optional<Fault> frame_request(Head& head, const Repeatable& coding) {
  head.framing = framing_by_length(head);
  if (coding.lines == 0) return std::nullopt;
  if (head.http_1_0 || head.content_length || coding.lines > 1) return unclear_framing;
  if (iequals(coding.last, "chunked")) {
    head.framing = Framing::chunked;
    return std::nullopt;
  }
  const auto comma = coding.last.rfind(',');
  const bool known_end = comma != std::string_view::npos &&
                         iequals(trim(coding.last.substr(comma + 1)), "chunked") &&
                         !list_contains(coding.last.substr(0, comma), "chunked");
  return known_end ? Fault{501, "The only transfer coding supported is chunked."} : unclear_framing;
}

constexpr bool is_name_character(char c) {
  return (to_lower(c) >= 'a' && to_lower(c) <= 'z') || (c >= '0' && c <= '9') || c == '.' || c == '-' ||
         c == '_';
}

bool is_valid_host(std::string_view host) {
  std::size_t end = 0;
  if (host.starts_with('[')) {
    end = host.find_first_not_of("0123456789abcdefABCDEF:.", 1);
    if (end == std::string_view::npos || end == 1 || host[end++] != ']') return false;
  } else {
    end = static_cast<std::size_t>(std::ranges::find_if_not(host, is_name_character) - host.begin());
  }
  const auto port = host.substr(end);
  return end > 0 &&
         (port.empty() || port == ":" || (port[0] == ':' && parse_number<std::uint16_t>(port.substr(1))));
}

std::optional<Fault> find_host_and_path(Head& head, std::string& spare) {
  Field* line = nullptr;
  for (Field& field : head.fields) {
    if (iequals(field.name, "host") && std::exchange(line, &field) != nullptr)
      return Fault{400, "Host is sent twice."};
  }
  if (line == nullptr && !head.http_1_0) return Fault{400, "Host is missing."};
  if (line != nullptr && !is_valid_host(line->value)) return Fault{400, "Host is not a valid host."};
  head.host = line != nullptr ? line->value : std::string_view();

  if (head.target == "*" && head.method == "OPTIONS") return std::nullopt;
  if (istarts_with(head.target, "http://") || istarts_with(head.target, "https://")) {
    const auto rest = head.target.substr(head.target.find("//") + 2);
    head.host = rest.substr(0, rest.find_first_of("/?"));
    if (!is_valid_host(head.host)) return Fault{400, "The target's host is not a valid host."};
    if (line != nullptr) line->value = head.host;
    head.target = rest.substr(head.host.size());
    if (!head.target.starts_with('/')) head.target = spare.assign("/").append(head.target);
  }
  return check_target(head.target);
}

std::optional<Fault> take_expectation(Head& head) {
  bool unknown = false;
  const auto lines = std::erase_if(head.fields, [&](const Field& field) {
    if (!iequals(field.name, "expect")) return false;
    unknown = unknown || !iequals(field.value, "100-continue");
    return true;
  });
  if (lines == 0 || head.http_1_0) return std::nullopt;
  head.expects_continue = head.framing != Framing::none;
  return unknown ? std::optional(Fault{417, "The only expectation supported is 100-continue."})
                 : std::nullopt;
}

/// Requests inside a tunnel that carries HTTP would never be counted.
bool carries_requests(std::string_view protocols) {
  while (!protocols.empty()) {
    const auto protocol = trim(take_until(protocols, ','));
    if (istarts_with(protocol, "h2") || istarts_with(protocol, "http") || istarts_with(protocol, "tls"))
      return true;
  }
  return false;
}

}  // namespace

std::optional<Fault> check_target(std::string_view target) {
  if (target.size() > max_target_size) return Fault{414, "The target is longer than 16 KiB."};
  if (!target.starts_with('/')) return Fault{400, "The target does not start with a slash."};
  const auto is_hex = [&](std::size_t at) {
    return at < target.size() && std::isxdigit(static_cast<unsigned char>(target[at])) != 0;
  };
  bool in_query = false;
  for (std::size_t at = 0; at < target.size(); ++at) {
    const char c = target[at];
    in_query = in_query || c == '?';
    if (c == '#' || c == ' ' || c == '\t') return Fault{400, "The target holds a fragment or a space."};
    if (!in_query && (c == '\\' || (c == '%' && !(is_hex(at + 1) && is_hex(at + 2))))) {
      return Fault{400, "The path holds a backslash or a broken percent-encoding."};
    }
  }
  return std::nullopt;
}

std::optional<Fault> complete_request(Head& head, std::string& spare) {
  if (head.method == "CONNECT") return Fault{501, "CONNECT is not supported."};
  HopFields hop;
  if (const auto fault = take_hop_fields(head, hop)) return fault;
  if (const auto fault = frame_request(head, hop.transfer_encoding)) return fault;
  if (const auto fault = find_host_and_path(head, spare)) return fault;
  if (hop.upgrading && !head.http_1_0 && head.framing == Framing::none &&
      !carries_requests(hop.upgrade.last)) {
    head.upgrade = hop.upgrade.last;
  }
  return take_expectation(head);
}

std::optional<Fault> complete_response(Head& head, bool answers_head) {
  if (head.status < 100 || head.status > 599) return Fault{502, "The status is not between 100 and 599."};
  HopFields hop;
  if (const auto fault = take_hop_fields(head, hop)) return fault;
  head.upgrade = hop.upgrade.last;

  const Repeatable& coding = hop.transfer_encoding;
  if (head.status < 200 || head.status == 204) {
    head.content_length.reset();
  } else if (answers_head || head.status == 304) {
    head.framing = Framing::none;
  } else if (coding.lines == 0) {
    head.framing = head.content_length ? framing_by_length(head) : Framing::until_close;
  } else if (head.http_1_0 || head.content_length || coding.lines > 1) {
    return unclear_framing;
  } else if (iequals(coding.last, "chunked")) {
    head.framing = Framing::chunked;
  } else if (iequals(coding.last, "identity")) {
    head.framing = Framing::until_close;
  } else {
    // We offer none, and the client could not undo one whose name ends at this hop.
    return Fault{502, "The body has a transfer coding other than chunked."};
  }
  head.keep_alive = head.keep_alive && head.framing != Framing::until_close;
  return std::nullopt;
}

}  // namespace penstock::http
