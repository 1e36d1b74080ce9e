#pragma once

#include <concepts>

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
  template <class Name, class... Parts>
  void field(const Name& name, const Parts&... parts) {
    text(name, ": ", parts..., "\r\n");
  }
  /// For a line that is written bit by bit.
  template <class... Parts>
  void text(const Parts&... parts) {
    char* end = make_room((most_size(parts) + ...));
    ((end = put(end, parts)), ...);
    size_ = static_cast<std::size_t>(end - buffer_.data());
  }
  void date_field();
  /// With Framing::none, `length` may still describe a body that is not sent.
  void end_head(Framing framing, std::optional<std::uint64_t> length);

  /// Sends what is left of the head, then `piece` in the message's framing.
  net::Task<std::error_code> send(std::string_view piece, bool last);

  [[nodiscard]] std::string_view unsent() const { return {buffer_.data(), size_}; }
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
  static constexpr std::size_t most_digits = 20;

  template <class Part>
  static std::size_t most_size(const Part& part) {
    if constexpr (std::integral<Part>) {
      return most_digits;
    } else if constexpr (std::is_array_v<Part>) {
      return sizeof part - 1;  // Of a literal, as a constant, so that its copy is a plain store.
    } else {
      return std::string_view(part).size();
    }
  }
  template <class Part>
  static char* put(char* at, const Part& part) {
    if constexpr (std::integral<Part>) {
      return std::to_chars(at, at + most_digits, part).ptr;
    } else {
      return std::copy_n(std::string_view(part).data(), most_size(part), at);
    }
  }
  char* make_room(std::size_t size) {
    if (size_ + size > buffer_.size()) [[unlikely]]
      grow(size_ + size);
    return buffer_.data() + size_;
  }
  void grow(std::size_t needed);
  net::Task<std::error_code> send_rest(net::Parts parts, std::size_t body_bytes);

  std::vector<char> buffer_;
  std::size_t size_ = 0;

  net::Stream* stream_ = nullptr;
  Micros timeout_{};
  Framing framing_ = Framing::none;
};

}  // namespace penstock::http
