#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "penstock/config/config.hpp"

namespace penstock::telemetry {

/// How a request ended.
enum class Result : std::uint8_t {
  admitted,     ///< Passed its limits, whatever the upstream then did.
  refused,      ///< By a limit.
  unavailable,  ///< By `on_failure: deny`.
  shed,         ///< By an upstream's `max_in_flight`.
  rejected,     ///< Before any limit was asked: malformed, too large, or an unlisted key.
};

enum class UpstreamFault : std::uint8_t { none, connect, timeout, broken };

/// A request that has ended.
struct Report {
  const policy::Request* request = nullptr;        ///< Null if its head could not be read.
  const policy::Assessment* assessment = nullptr;  ///< Null if it was not assessed.
  Address peer;
  Result result = Result::rejected;
  int status = 0;  ///< Zero if the client left before there was one.
  bool forwarded = false;
  UpstreamFault fault = UpstreamFault::none;
  Micros duration{};       ///< From its head to the last byte of its answer.
  Micros store_time{};     ///< Waiting for the decision.
  Micros upstream_time{};  ///< If forwarded: until the answer's head.
  std::uint64_t body_bytes_sent = 0;
};

/// Takes one thread's events, and never blocks it.
class Recorder {
 public:
  /// `config` is the snapshot that the request ran under.
  void record(const std::shared_ptr<const config::Config>& config, const Report& report);
  void connection_opened();
  void connection_closed();
  /// Called about every 100 ms, and before the thread ends.
  void flush();
};

/// Gathers what all threads record.
class Hub {
 public:
  /// Owned by the hub. Safe to call from any thread.
  Recorder& add_recorder();
};

}  // namespace penstock::telemetry
