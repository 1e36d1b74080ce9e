#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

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

/// Whether anything reads reports under these settings. If not, they need not be made.
inline bool wants_reports(const config::Settings& settings) {
  return settings.admin.listen || !settings.log.access.empty();
}

class LineWriter;
struct RefusedClient;
struct Totals;

/// Takes one thread's events, and never blocks it.
class Recorder {
 public:
  explicit Recorder(LineWriter& access_log);
  ~Recorder();

  /// `config` is the snapshot that the request ran under.
  void record(const std::shared_ptr<const config::Config>& config, const Report& report);
  void connection_opened();
  void connection_closed();
  /// Called about every 100 ms, and before the thread ends.
  void flush();

 private:
  friend class Hub;
  struct State;
  std::unique_ptr<State> state_;
};

/// Gathers what all threads record. But for add_recorder(), all calls come from one thread.
class Hub {
 public:
  Hub();
  ~Hub();

  /// Owned by the hub. Safe to call from any thread.
  Recorder& add_recorder();
  LineWriter& access_log();

  /// Everything recorded up to this moment. Call it every second or so: until then, recorders keep the
  /// snapshots that they have counted under.
  const Totals& collect(Clock::time_point now = Clock::now());
  /// The clients refused most in the five minutes before the last collect(), the worst first.
  [[nodiscard]] std::vector<RefusedClient> most_refused(std::size_t count, bool shadow) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock::telemetry
