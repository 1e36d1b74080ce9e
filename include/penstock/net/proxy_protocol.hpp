#pragma once

#include "penstock/net/stream.hpp"

// The header by which a load balancer names the client of a TCP connection, in versions 1 and 2.
namespace penstock::net {

struct ProxyHeader {
  enum class State : std::uint8_t { incomplete, invalid, complete };

  State state = State::incomplete;
  std::size_t length = 0;
  std::optional<Address> source;  ///< None for a connection of the balancer's own, such as a health check.
};

ProxyHeader parse_proxy_header(std::string_view bytes);

/// Consumes the header and not a byte more, so that a TLS handshake can follow.
Task<ProxyHeader> read_proxy_header(Stream& stream, Micros timeout);

}  // namespace penstock::net
