#pragma once

#include <fmt/format.h>

#include <cstring>

#include "penstock/http/head.hpp"
#include "penstock/net/stream.hpp"

namespace penstock::http {

/// Writes messages to a stream. The head is built in a reused buffer, and leaves with the first of the body.
class Writer {
 public:
  /// Begins a message. `timeout` bounds each wait for the peer to read.
  void start(net::Stream& stream, Micros timeout);
  void request_line(std::string_view method, std::string_view target) {
    text(method, " ", target, " HTTP/1.1\r\n");
  }
  void status_line(int status, std::string_view reason) { text("HTTP/1.1 ", status, " ", reason, "\r\n"); }

  /// The value is the parts, text or whole numbers, joined. None may hold a line break.
  template <class... Parts>
  void field(std::string_view name, const Parts&... parts) {
    text(name, ": ", parts..., "\r\n");
  }
  /// For a line that is written bit by bit.
  template <class... Parts>
  void text(const Parts&... parts) {
    (append(parts), ...);
  }
  void date_field();
  /// With Framing::none, `length` may still describe a body that is not sent.
  void end_head(Framing framing, std::optional<std::uint64_t> length);

  /// Sends what is left of the head, then `piece` in the message's framing.
  net::Task<std::error_code> send(std::string_view piece, bool last);

  [[nodiscard]] std::string_view unsent() const { return {buffer_.data(), buffer_.size()}; }
  [[nodiscard]] Framing framing() const { return framing_; }
  [[nodiscard]] Micros timeout() const { return timeout_; }
  net::Stream& stream() { return *stream_; }

  struct Progress {
    std::uint64_t body_bytes = 0;
    bool writing = false;
    bool failed = false;

    void wrote(std::uint64_t bytes, const std::error_code& error) {
      writing = false;
      failed = failed || error;
      if (!error) body_bytes += bytes;
    }
  };
  Progress progress;

 private:
  void append(std::string_view part) {
    const auto size = buffer_.size();
    buffer_.resize(size + part.size());
    part.copy(buffer_.data() + size, part.size());
  }
  void append(std::integral auto number) {
    const fmt::format_int digits(number);
    append(std::string_view(digits.data(), digits.size()));
  }

  fmt::basic_memory_buffer<char, 512> buffer_;
  net::Stream* stream_ = nullptr;
  Micros timeout_{};
  Framing framing_ = Framing::none;
};

}  // namespace penstock::http
