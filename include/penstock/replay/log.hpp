#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "penstock/base/address.hpp"
#include "penstock/base/field.hpp"
#include "penstock/base/time.hpp"

namespace penstock::replay {

/// One logged request. Its views last until the next one is read.
struct Entry {
  std::uint16_t file = 0;  ///< Into Reading::files.
  std::uint32_t line = 0;
  Time time;
  Address peer;
  std::string_view peer_name;  ///< Set if the log has a host name, for which `peer` is then a stand-in.
  std::string_view method;
  std::string_view target;
  std::string_view host;
  Fields fields;
  bool all_fields = false;    ///< `fields` are the request's headers, not just the few that a format logs.
  std::optional<int> status;  ///< The upstream's.
  std::optional<Micros> duration;

  // Only Penstock's own log has these.
  bool rejected = false;  ///< Turned away before any limit was asked.
  std::string_view plan;
  std::string_view consumer;
  Fields digests;  ///< A limit's name, and in base64url the client that it counted.
};

struct SkippedLine {
  std::uint16_t file = 0;
  std::uint32_t line = 0;
  std::string_view reason;  ///< Static text.
  std::string excerpt;      ///< Printable.
};

struct LogFile {
  std::string name;
  std::uint64_t requests = 0;
  Time first = Time::max();
  Time last = Time::min();
};

/// What was found in the logs.
struct Reading {
  std::vector<LogFile> files;
  std::uint64_t skipped = 0;  ///< Lines that hold no request. Blank lines are not counted.
  std::vector<SkippedLine> first_skipped;

  /// `FILE:LINE: reason: excerpt`, printable.
  [[nodiscard]] std::string describe(const SkippedLine& skipped_line) const;
};

/// Visits every request of one or more logs, in file order. `-` is standard input. Draws a progress bar if
/// standard error is a terminal. Throws std::runtime_error if a file cannot be read to its end or has lines
/// but no request, and if all are empty.
Reading read_logs(std::span<const std::string> paths, const std::function<void(const Entry&)>& visit);

}  // namespace penstock::replay
