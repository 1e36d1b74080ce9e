#include "forwarding.hpp"

namespace penstock::proxy {
namespace {

constexpr std::string_view pseudonym = "penstock";
constexpr int most_passes = 10;

/// CGI, and the frameworks modelled on it, read `_` in a name as `-`.
[[gnu::always_inline]] inline bool reads_as(std::string_view name, std::string_view other) {
  const auto fold = [](char c) { return c == '_' ? '-' : to_lower(c); };
  return name.size() == other.size() && std::ranges::equal(name, other, {}, fold, fold);
}

bool claims_provenance(std::string_view name, std::string_view client_ip_header) {
  constexpr std::string_view family = "x-forwarded-";
  return (istarts_with(name, "x") && reads_as(name.substr(0, family.size()), family)) ||
         reads_as(name, "forwarded") || reads_as(name, "x-real-ip") || reads_as(name, client_ip_header);
}

bool accepts_gzip(Fields fields) {
  for (auto codings = first_value(fields, "accept-encoding").value_or(""); !codings.empty();) {
    auto weight = take_until(codings, ',');
    if (!iequals(trim(take_until(weight, ';')), "gzip")) continue;
    take_until(weight, '=');
    return parse_number<double>(trim(weight)).value_or(1) > 0;
  }
  return false;
}

void write_host(http::Writer& out, std::string_view clients, const config::Upstream& upstream,
                const config::UpstreamServer& server) {
  using Host = config::Upstream::Host;
  if (upstream.host == Host::fixed) return out.field("Host", upstream.fixed_host);
  const bool keep = upstream.host == Host::client || (upstream.host == Host::automatic && !server.tls);
  if (keep && !clients.empty()) return out.field("Host", clients);
  const std::string own = server.address.text();
  const bool default_port = server.address.port == (server.tls ? 443 : 80);
  out.field("Host", std::string_view(own).substr(0, default_port ? own.rfind(':') : own.size()));
}

/// One line: the earlier hops' entries, then ours.
template <std::size_t size>
void begin_chain(http::Writer& out, const char (&name)[size], Fields earlier) {
  out.text(name, ": ");
  for (const Field& field : earlier) {
    if (iequals(field.name, name) && !field.value.empty()) out.text(field.value, ", ");
  }
}

}  // namespace

void write_forwarded_head(http::Writer& out, const http::Head& request, const Provenance& provenance,
                          const config::Upstream& upstream, const config::UpstreamServer& server,
                          bool metered) {
  out.request_line(request.method, request.target);
  write_host(out, request.host, upstream, server);
  const auto forwards = forwards_left(request);
  for (const Field& field : request.fields) {
    const std::string_view name = field.name;
    if (iequals(name, "host") || iequals(name, "via") || reads_as(name, "x-forwarded-for")) continue;
    if (!provenance.peer_trusted && claims_provenance(name, provenance.client_ip_header)) continue;
    if (metered && (reads_as(name, "accept-encoding") || iequals(name, "range"))) continue;
    if (forwards && iequals(name, "max-forwards")) continue;
    out.field(name, field.value);
  }
  if (forwards) out.field("Max-Forwards", *forwards - 1);
  if (metered) out.field("Accept-Encoding", accepts_gzip(request.fields) ? "gzip" : "identity");
  if (!request.upgrade.empty()) {
    out.field("Connection", "upgrade");
    out.field("Upgrade", request.upgrade);
  }

  const Fields believed = provenance.peer_trusted ? Fields(request.fields) : Fields();
  begin_chain(out, "X-Forwarded-For", believed);
  out.text(provenance.peer, "\r\n");

  if (!first_value(believed, "x-forwarded-proto"))
    out.field("X-Forwarded-Proto", provenance.tls ? "https" : "http");
  if (!first_value(believed, "x-forwarded-host") && !request.host.empty())
    out.field("X-Forwarded-Host", request.host);
  begin_chain(out, "Via", request.fields);
  out.text(request.http_1_0 ? "1.0 " : "1.1 ", pseudonym, "\r\n");
}

bool is_looping(const http::Head& request) {
  int passes = 0;
  for (const Field& field : request.fields) {
    for (auto hops = iequals(field.name, "via") ? field.value : std::string_view(); !hops.empty();) {
      if (trim(take_until(hops, ',')).ends_with(pseudonym)) ++passes;
    }
  }
  return passes >= most_passes;
}

std::optional<std::uint64_t> forwards_left(const http::Head& request) {
  if (request.method != "OPTIONS" && request.method != "TRACE") return std::nullopt;
  return parse_number<std::uint64_t>(first_value(request.fields, "max-forwards").value_or(""));
}

std::optional<http::Fault> read_original_request(policy::Request& request) {
  const std::array<std::pair<std::string_view, std::string_view*>, 3> parts{
      {{"x-forwarded-method", &request.method},
       {"x-forwarded-uri", &request.target},
       {"x-forwarded-host", &request.host}}};
  for (const auto& [name, part] : parts) {
    int lines = 0;
    for (const Field& field : request.fields) {
      if (!iequals(field.name, name) || field.value.empty()) continue;
      *part = field.value;
      if (++lines > 1) return http::Fault{400, "The original request is named twice."};
    }
  }
  return request.target == "*" ? std::nullopt : http::check_target(request.target);
}

}  // namespace penstock::proxy
