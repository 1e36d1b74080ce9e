#include "penstock/http/writer.hpp"

#include <ctime>

namespace penstock::http {
namespace {

/// Up to this size, a copy is cheaper than a gathering write.
constexpr std::size_t small_piece = 2048;

}  // namespace

void Writer::start(net::Stream& stream, Micros timeout) {
  size_ = 0;
  stream_ = &stream;
  timeout_ = timeout;
  framing_ = Framing::none;
  progress = {};
}

void Writer::grow(std::size_t needed) { buffer_.resize(std::max<std::size_t>(needed + needed / 2, 1024)); }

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
      std::array<char, most_digits> digits{};
      text(std::string_view(digits.data(), std::to_chars(digits.begin(), digits.end(), size, 16).ptr),
           "\r\n");
      ending = last ? "\r\n0\r\n\r\n" : "\r\n";
    }
  }
  if (size <= small_piece) {
    text(std::exchange(piece, {}), std::exchange(ending, {}));
    const net::Transfer sent = stream_->write_now({unsent()});
    if (sent.bytes < size_ && (!sent.error || sent.would_block()))
      return send_rest({unsent().substr(sent.bytes)}, size);
    progress.wrote(size, sent.error);
    size_ = 0;
    return net::Task<std::error_code>::ready(sent.error);
  }
  return send_rest({unsent(), piece, ending}, size);
}

net::Task<std::error_code> Writer::send_rest(net::Parts parts, std::size_t body_bytes) {
  progress.writing = true;
  const std::error_code error = co_await stream_->write(parts, timeout_);
  progress.wrote(body_bytes, error);
  size_ = 0;
  co_return error;
}

}  // namespace penstock::http
