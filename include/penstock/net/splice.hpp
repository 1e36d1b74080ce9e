#pragma once

#include "penstock/net/stream.hpp"

namespace penstock::net {

struct Spliced {
  std::size_t bytes = 0;
  std::error_code write_error;
};

/// Moves up to `most` bytes that have arrived on one plain socket to another, without copying them out of
/// the kernel. If it moves none, for whatever reason, an ordinary read tells why.
/// `on_taken` learns their number before any wait, since they are gone even if the task is cancelled.
Task<Spliced> splice(Stream& from, Stream& to, std::uint64_t most, Micros write_timeout,
                     std::function<void(std::size_t)> on_taken);

}  // namespace penstock::net
