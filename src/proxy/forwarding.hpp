#pragma once

#include "penstock/config/settings.hpp"
#include "penstock/http/writer.hpp"
#include "penstock/policy/assessment.hpp"

// What changes in a request's head on its way through.
namespace penstock::proxy {

/// What the proxy knows of a request beyond its head.
struct Provenance {
  std::string_view peer;
  bool peer_trusted = false;
  bool tls = false;
  std::string_view client_ip_header;
};

/// Writes the request line and all fields but the framing. A `metered` response must come whole, and in a
/// coding that we can read.
void write_forwarded_head(http::Writer& out, const http::Head& request, const Provenance& provenance,
                          const config::Upstream& upstream, const config::UpstreamServer& server,
                          bool metered);

/// Whether the request has been through so many Penstocks that it must be going in a circle.
bool is_looping(const http::Head& request);

/// For OPTIONS and TRACE: how many more times it may be forwarded.
std::optional<std::uint64_t> forwards_left(const http::Head& request);

/// Replaces method, target and host with those that a front proxy asks about.
std::optional<http::Fault> read_original_request(policy::Request& request);

}  // namespace penstock::proxy
