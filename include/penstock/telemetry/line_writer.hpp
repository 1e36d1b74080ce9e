#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>

namespace penstock::telemetry {

/// Writes lines on a thread of its own, so that a slow disk or a full pipe holds nobody up.
class LineWriter {
 public:
  /// Lines that would make more than `max_backlog` bytes wait are dropped.
  explicit LineWriter(std::size_t max_backlog);
  /// Writes what waits, but gives up after two seconds.
  ~LineWriter();

  /// Later lines go to `stdout`, `stderr`, a path, or with an empty target nowhere. Throws std::system_error,
  /// and changes nothing, if it cannot be opened. A file that is renamed or removed is created again.
  void open(const std::string& target);
  /// Takes whole lines, and leaves `lines` empty. Safe to call from any thread.
  void submit(std::string& lines);
  [[nodiscard]] std::uint64_t dropped_lines() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace penstock::telemetry
