#pragma once

#include "penstock/net/stream.hpp"

namespace penstock::net {

struct Spliced {
  std::size_t bytes = 0;
  std::error_code write_error;
};

/// Moves up to `most` bytes that have arrived on one plain socket to another, without copying them out of
/// the kernel. If it moves none, for whatever reason, an ordinary read tells why.
Task<Spliced> splice(Stream& from, Stream& to, std::uint64_t most, Micros write_timeout);

}  // namespace penstock::net
