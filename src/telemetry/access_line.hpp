#pragma once

#include <chrono>
#include <string>

#include "penstock/telemetry/recorder.hpp"

namespace penstock::telemetry {

/// Formats the access log: one JSON object a line, with no query, key or token.
class AccessLineFormat {
 public:
  void append(std::string& out, const config::Config& config, const Report& report);

 private:
  void append_time(std::string& out, Time time);

  std::chrono::sys_seconds second_ = std::chrono::sys_seconds::min();
  std::string second_text_;
};

}  // namespace penstock::telemetry
