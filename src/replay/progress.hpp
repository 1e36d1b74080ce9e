#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <string_view>

namespace penstock::replay {

/// A bar on standard error, if that is a terminal. It leaves nothing behind.
class Progress {
 public:
  /// Often enough for the eye, and too seldom to cost anything.
  static constexpr std::uint64_t lines_per_update = 1 << 16;

  /// With a `total` of zero, it shows the megabytes done.
  Progress(std::string_view activity, std::uint64_t total) : activity_(activity), total_(total) {}
  Progress(const Progress&) = delete;
  ~Progress() {
    if (drawn_) std::fputs("\r\x1b[K", stderr);
  }

  void show(std::uint64_t done) {
    constexpr std::uint64_t width = 40;
    if (isatty(STDERR_FILENO) == 0) return;
    drawn_ = true;
    if (total_ == 0) return fmt::print(stderr, "\r{} {} MB", activity_, done / 1'000'000);
    done = std::min(done, total_);
    fmt::print(stderr, "\r{} [{:<{}}] {:3}%", activity_, std::string(done * width / total_, '#'), width,
               done * 100 / total_);
  }

 private:
  std::string_view activity_;
  std::uint64_t total_;
  bool drawn_ = false;
};

}  // namespace penstock::replay
