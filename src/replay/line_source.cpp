#include "line_source.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace penstock::replay {
namespace {

void refuse_other_encodings(std::string_view start) {
  struct Encoding {
    std::string_view magic, name, reader;
  };
  static constexpr Encoding encodings[] = {
      {"BZh", "compressed with bzip2", "bzcat"},
      {"\xfd\x37zXZ", "compressed with xz", "xzcat"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd", "zstdcat"},
      {"PK\x03\x04", "a zip archive", "unzip -p"},
      {"\xff\xfe", "in UTF-16", "iconv -f UTF-16 -t UTF-8"},
      {"\xfe\xff", "in UTF-16", "iconv -f UTF-16 -t UTF-8"},
  };
  for (const Encoding& encoding : encodings) {
    if (start.starts_with(encoding.magic)) {
      throw std::runtime_error(
          fmt::format("it is {}; pipe it in through {}", encoding.name, encoding.reader));
    }
  }
}

}  // namespace

LineSource::LineSource(const std::string& path)
    : file_(path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe"), gzclose),
      buffer_(max_line),
      unread_(buffer_.data(), buffer_.data()) {
  if (!file_) throw std::system_error(errno, std::generic_category());
  gzbuffer(file_.get(), 32 << 10);
  refill();
  refuse_other_encodings(unread_);
  if (!unread_.contains('\n') && unread_.contains('\r')) line_end_ = '\r';
}

std::optional<std::string_view> LineSource::next() {
  for (;;) {
    if (const auto end = unread_.find(line_end_); end != std::string_view::npos) {
      const auto line = unread_.substr(0, end);
      unread_.remove_prefix(end + 1);
      if (!std::exchange(in_long_line_, false)) return line;
    } else if (unread_.size() == max_line || !refill()) {
      if (unread_.empty()) return std::nullopt;
      const auto line = std::exchange(unread_, unread_.substr(unread_.size()));
      if (!std::exchange(in_long_line_, true)) return line;
    }
  }
}

std::uint64_t LineSource::bytes_read() const { return std::max<z_off_t>(gzoffset(file_.get()), 0); }

bool LineSource::refill() {
  const std::size_t kept = unread_.size();
  std::memmove(buffer_.data(), unread_.data(), kept);
  const int count = gzread(file_.get(), buffer_.data() + kept, static_cast<unsigned>(max_line - kept));
  int error = Z_OK;
  gzerror(file_.get(), &error);
  if (error == Z_ERRNO) throw std::system_error(errno, std::generic_category());
  if (error == Z_BUF_ERROR) throw std::runtime_error("the gzip data is cut short; copy the file again");
  if (error != Z_OK) throw std::runtime_error("the gzip data is damaged; copy the file again");
  unread_ = {buffer_.data(), kept + count};
  return count > 0;
}

}  // namespace penstock::replay
