#include "penstock/http/writer.hpp"

#include <ctime>

namespace penstock::http {
namespace {

/// Up to this size, a copy is cheaper than a gathering write.
constexpr std::size_t small_piece = 2048;

}  // namespace

void Writer::start(net::Stream& stream, Micros timeout) {
  buffer_.clear();
  stream_ = &stream;
  timeout_ = timeout;
  framing_ = Framing::none;
  progress = {};
}

void Writer::date_field() {
  thread_local constinit std::time_t second = 0;
  thread_local constinit std::array<char, 30> date{};
  if (const std::time_t now = std::time(nullptr); now != second) {
    second = now;
    std::tm calendar{};
    std::strftime(date.data(), date.size(), "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &calendar));
  }
  field("Date", std::string_view(date.data(), date.size() - 1));
}

void Writer::end_head(Framing framing, std::optional<std::uint64_t> length) {
  framing_ = framing;
  if (framing == Framing::chunked) {
    field("Transfer-Encoding", "chunked");
  } else if (length) {
    field("Content-Length", *length);
  }
  text("\r\n");
}

net::Task<std::error_code> Writer::send(std::string_view piece, bool last) {
  if (framing_ == Framing::none) piece = {};
  const std::size_t size = piece.size();
  std::string_view ending;
  if (framing_ == Framing::chunked) {
    if (piece.empty()) {
      ending = last ? "0\r\n\r\n" : "";
    } else {
      fmt::format_to(std::back_inserter(buffer_), "{:x}\r\n", size);
      ending = last ? "\r\n0\r\n\r\n" : "\r\n";
    }
  }
  if (size <= small_piece) text(std::exchange(piece, {}), std::exchange(ending, {}));

  const net::Parts parts{unsent(), piece, ending};
  progress.writing = true;
  const std::error_code error = co_await stream_->write(parts, timeout_);
  progress.wrote(size, error);
  buffer_.clear();
  co_return error;
}

}  // namespace penstock::http
