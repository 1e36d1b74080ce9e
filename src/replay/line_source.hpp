#pragma once

#include <zlib.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::replay {

/// The lines of a file, plain or gzipped. Throws std::runtime_error, without the file's name.
class LineSource {
 public:
  static constexpr std::size_t max_line = std::size_t{256} << 10;

  /// `-` is standard input.
  explicit LineSource(const std::string& path);

  /// Good until the next call. A line of `max_line` bytes or more is cut to that.
  std::optional<std::string_view> next();
  /// Bytes of the file itself, so before decompression.
  [[nodiscard]] std::uint64_t bytes_read() const;

 private:
  /// Reads on behind what is unread. False at the end of the file.
  bool refill();

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::vector<char> buffer_;
  std::string_view unread_;
  char line_end_ = '\n';
  bool in_long_line_ = false;
};

}  // namespace penstock::replay
