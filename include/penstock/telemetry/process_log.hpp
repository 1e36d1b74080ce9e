#pragma once

#include <string>

namespace penstock::telemetry {

/// While it lives, spdlog's default logger writes to stderr and never blocks its caller.
class ProcessLog {
 public:
  ProcessLog();
  ProcessLog(const ProcessLog&) = delete;
  ProcessLog& operator=(const ProcessLog&) = delete;
  /// No other thread may be logging.
  ~ProcessLog();

  static void set_level(const std::string& level);
};

}  // namespace penstock::telemetry
