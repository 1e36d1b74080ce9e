#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "penstock/base/address.hpp"
#include "penstock/net/loop.hpp"
#include "penstock/net/result.hpp"
#include "penstock/net/tls.hpp"

namespace penstock::net {

/// The end of a stream is no error: it is a read of zero bytes.
struct Transfer {
  std::size_t bytes = 0;
  std::error_code error;  ///< `timed_out` for a timeout.

  [[nodiscard]] bool would_block() const {
    return error.value() == EAGAIN && error == std::errc::operation_would_block;
  }
  /// Nothing was read, and waiting again would not help.
  [[nodiscard]] bool ended() const { return bytes == 0 && !would_block(); }
};

using Parts = std::array<std::string_view, 3>;

/// A TCP connection, plain or TLS. One read and one write may wait at a time, and must end or be cancelled
/// before it is moved or destroyed. Timeouts bound silence, not the whole transfer.
class Stream {
 public:
  Stream();
  /// Takes over a connected, non-blocking socket.
  Stream(Loop& loop, int descriptor);
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  explicit operator bool() const { return socket_ != nullptr; }

  /// Waits first, then reads: for an answer that cannot have come yet.
  Task<Transfer> read(std::span<char> into, Micros timeout);
  /// Writes all the parts, in one system call where they fit.
  Task<std::error_code> write(Parts parts, Micros timeout);
  Task<std::error_code> write(std::string_view first, std::string_view second, Micros timeout) {
    return write(Parts{first, second}, timeout);
  }
  Task<std::error_code> write(std::string_view bytes, Micros timeout) { return write(Parts{bytes}, timeout); }

  Transfer read_now(std::span<char> into);
  Transfer write_now(const Parts& parts);
  /// Reads without consuming, below TLS.
  Transfer peek_now(std::span<char> into);
  /// Waits, with no buffer, until a read may succeed. `co_await` gives false on a timeout.
  Wait readable(Micros timeout);
  /// False once the peer has taken no bytes for `timeout`.
  Task<bool> writable(Micros timeout);
  /// What was written may stay in the kernel for long, so only the kernel knows.
  [[nodiscard]] Micros since_peer_took_bytes() const;

  Task<Result<>> handshake(TlsSession session, Micros timeout);

  /// For an idle connection: whether it is open, with nothing unread.
  bool is_quiet();
  /// Whether bytes or the end are known to wait. Unlike is_quiet(), it misses what the loop has yet to hear
  /// of, and takes no system call that the next readable() would not.
  bool has_unread();
  /// Whether the peer has closed its side, even behind unread bytes.
  [[nodiscard]] bool peer_has_closed() const;
  void shutdown_send();
  /// Makes the close a reset, so that the peer cannot take it for a proper end.
  void reset_on_close();
  /// Ends the waiting read and write, and fails all later ones. The way to drop a stream that is in use.
  void abort();

  [[nodiscard]] bool is_tls() const;
  [[nodiscard]] bool is_aborted() const;
  [[nodiscard]] int descriptor() const;
  [[nodiscard]] Address peer() const;
  [[nodiscard]] Loop& loop() const;

 private:
  struct Socket;
  std::unique_ptr<Socket> socket_;
};

Task<Result<std::vector<Address>>> resolve(Loop& loop, std::string host, Micros timeout);

/// Connects to `server` at one of its addresses, and with `tls` shakes hands.
Task<Result<Stream>> connect(Loop& loop, Address address, HostPort server, const TlsClient* tls,
                             Micros timeout);

/// Resolves the name afresh, tries its addresses, and with `tls` shakes hands, all within `timeout`.
Task<Result<Stream>> dial(Loop& loop, HostPort server, const TlsClient* tls, Micros timeout);

/// A listening socket.
class Acceptor {
 public:
  /// Throws std::runtime_error, naming the address and the cause.
  /// Unless `v6_only`, `::` takes IPv4 as well.
  Acceptor(Loop& loop, const HostPort& address, bool v6_only = false);

  struct Accepted {
    int descriptor;  ///< For a Stream, on any loop.
    Address peer;
  };
  /// Near the descriptor limit it pauses, so that open connections keep some for their own needs, and
  /// calls `make_room` now and then.
  Task<Accepted> accept(std::function<void()> make_room = {});
  [[nodiscard]] std::uint16_t port() const;

 private:
  Stream socket_;
  int first_reserved_;
  bool crowded_ = false;
  unsigned accepted_ = 0;
  Clock::time_point next_warning_;
};

}  // namespace penstock::net
