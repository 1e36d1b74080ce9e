#include "penstock/net/stream.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "edges.hpp"
#include "system.hpp"

namespace penstock::net {
namespace {

bool polls(int descriptor, short events) {
  pollfd watched{descriptor, events, 0};
  return ::poll(&watched, 1, 0) != 0;
}

}  // namespace

// Asio tells when the socket is ready, and the bytes move in a call of our own. So no pending operation
// holds a buffer: an idle connection needs none, and a waiting task can be destroyed.
struct Stream::Socket {
  using Direction = Edges::Direction;

  Socket(Loop& owner, int descriptor) : loop(owner), edges(owner, descriptor) {
    const int on = 1;
    ::setsockopt(descriptor, IPPROTO_TCP, TCP_INQ, &on, sizeof on);
  }
  ~Socket() { notify_close(); }

  /// A wait to write comes only after a write has blocked, so an edge is sure to follow.
  Wait await(Direction& direction, Micros timeout) {
    if (aborted) return loop.yield();
    if (&direction == &out) {
      edges.watch_out();
    } else if (has_arrivals()) {
      return loop.yield();
    }
    return {loop, direction.waiting, timeout};
  }

  bool has_arrivals() {
    if (!in.exhausted) in.exhausted = !polls(edges.descriptor(), POLLIN);
    return !in.exhausted;
  }

  /// The kernel says with the bytes whether more of them or the end follow, which spares a call to find out.
  Transfer receive(std::span<char> into) {
    iovec vector{into.data(), into.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control;
    msghdr message{
        .msg_iov = &vector, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
    const Transfer got = outcome(::recvmsg(edges.descriptor(), &message, 0));
    int following = 1;
    if (const cmsghdr* note = CMSG_FIRSTHDR(&message); got.bytes > 0 && note != nullptr) {
      std::memcpy(&following, CMSG_DATA(note), sizeof following);
    }
    in.exhausted = (following == 0 && !edges.is_troubled()) || got.would_block();
    return got;
  }

  /// TLS may have to write in order to read, and the reverse: `needs` is set to what it waits for.
  Transfer tls_outcome(int returned, Direction*& needs) {
    if (returned > 0) return {static_cast<std::size_t>(returned)};
    const int system_error = errno;
    const int cause = SSL_get_error(tls.get(), returned);
    if (cause == SSL_ERROR_ZERO_RETURN) return {};
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE) {
      needs = cause == SSL_ERROR_WANT_READ ? &in : &out;
      return failed(EAGAIN);
    }
    ERR_clear_error();
    tls_failed = true;
    return failed(cause == SSL_ERROR_SYSCALL && system_error != 0 && system_error != EAGAIN ? system_error
                                                                                            : EPROTO);
  }

  Transfer write_tls(const Parts& parts) {
    std::string_view bytes = *std::ranges::find_if_not(parts, &std::string_view::empty);
    // Small parts share one record, and so one system call.
    thread_local std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
    if (bytes.size() < record.size()) {
      std::size_t size = 0;
      for (const auto part : parts) size += part.copy(record.data() + size, record.size() - size);
      bytes = {record.data(), size};
    }
    write_needs = &out;
    const auto size = static_cast<int>(std::min(bytes.size(), record.size()));
    const Transfer sent = tls_outcome(SSL_write(tls.get(), bytes.data(), size), write_needs);
    return sent.bytes == 0 && !sent.error ? failed(EPIPE) : sent;
  }

  void notify_close() {
    if (!tls || tls_failed || aborted || SSL_is_init_finished(tls.get()) == 0) return;
    if ((SSL_get_shutdown(tls.get()) & SSL_SENT_SHUTDOWN) == 0) SSL_shutdown(tls.get());
    ERR_clear_error();
  }

  Loop& loop;
  Edges edges;
  TlsSession tls;
  Direction& in = edges.in();
  Direction& out = edges.out();
  Direction* read_needs = nullptr;  ///< Null unless the last TLS read was blocked.
  Direction* write_needs = &out;
  bool aborted = false;
  bool tls_failed = false;
};

Stream::Stream() = default;
Stream::Stream(Loop& loop, int descriptor) : socket_(std::make_unique<Socket>(loop, descriptor)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

Wait Stream::readable(Micros timeout) {
  Socket& socket = *socket_;
  if (socket.read_needs != nullptr) return socket.await(*socket.read_needs, timeout);
  if (socket.tls && SSL_has_pending(socket.tls.get()) == 1) return socket.loop.yield();
  return socket.await(socket.in, timeout);
}

// The kernel reports room only once a third of its buffer is free, which a slow reader may take minutes for.
Task<bool> Stream::writable(Micros timeout) {
  for (Micros left = timeout; left > Micros::zero(); left = timeout - since_peer_took_bytes()) {
    if (co_await socket_->await(*socket_->write_needs, left)) co_return true;
  }
  co_return false;
}

Micros Stream::since_peer_took_bytes() const {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (::getsockopt(descriptor(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return no_timeout;
  // A peer that does not read still acknowledges, and one that is gone is still sent to.
  return std::chrono::milliseconds(std::max(info.tcpi_last_data_sent, info.tcpi_last_ack_recv));
}

Transfer Stream::read_now(std::span<char> into) {
  Socket& socket = *socket_;
  if (socket.aborted) return failed(ECANCELED);
  if (!socket.tls) return socket.receive(into);
  socket.read_needs = nullptr;
  const auto size = static_cast<int>(std::min<std::size_t>(into.size(), INT_MAX));
  return socket.tls_outcome(SSL_read(socket.tls.get(), into.data(), size), socket.read_needs);
}

Transfer Stream::peek_now(std::span<char> into) {
  if (socket_->aborted) return failed(ECANCELED);
  return outcome(::recv(descriptor(), into.data(), into.size(), MSG_PEEK));
}

Transfer Stream::write_now(const Parts& parts) {
  if (socket_->aborted) return failed(ECANCELED);
  const bool single = parts[1].empty() && parts[2].empty();
  if (single && parts[0].empty()) return {};
  if (socket_->tls) return socket_->write_tls(parts);
  if (single) return outcome(::send(descriptor(), parts[0].data(), parts[0].size(), MSG_NOSIGNAL));
  std::array<iovec, std::tuple_size_v<Parts>> vectors{};
  std::ranges::transform(parts, vectors.begin(), [](std::string_view part) {
    return iovec{const_cast<char*>(part.data()), part.size()};
  });
  const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};
  return outcome(::sendmsg(descriptor(), &message, MSG_NOSIGNAL));
}

Task<Transfer> Stream::read(std::span<char> into, Micros timeout) {
  for (;;) {
    if (!co_await readable(timeout)) co_return failed(ETIMEDOUT);
    if (const Transfer got = read_now(into); !got.would_block()) co_return got;
  }
}

Task<std::error_code> Stream::write(Parts parts, Micros timeout) {
  while (!std::ranges::all_of(parts, &std::string_view::empty)) {
    Transfer sent = write_now(parts);
    if (sent.would_block()) {
      if (!co_await writable(timeout)) co_return failed(ETIMEDOUT).error;
    } else if (sent.error) {
      co_return sent.error;
    }
    for (auto& part : parts) {
      const auto taken = std::min(part.size(), sent.bytes);
      part.remove_prefix(taken);
      sent.bytes -= taken;
    }
  }
  co_return std::error_code{};
}

Task<Result<>> Stream::handshake(TlsSession session, Micros timeout) {
  Socket& socket = *socket_;
  const auto deadline = Clock::now() + timeout;
  socket.tls = std::move(session);
  SSL* const tls = socket.tls.get();
  SSL_set_fd(tls, descriptor());
  while (!socket.aborted) {
    ERR_clear_error();
    const int returned = SSL_do_handshake(tls);
    if (returned == 1) co_return {};
    const int cause = SSL_get_error(tls, returned);
    if (cause != SSL_ERROR_WANT_READ && cause != SSL_ERROR_WANT_WRITE) {
      const long verdict = SSL_get_verify_result(tls);
      const std::string reason = take_tls_error();
      if (verdict == X509_V_OK || SSL_get_verify_mode(tls) == SSL_VERIFY_NONE)
        co_return fail("TLS: " + reason);
      co_return fail("TLS: " + reason + ": " + X509_verify_cert_error_string(verdict));
    }
    Socket::Direction& needed = cause == SSL_ERROR_WANT_READ ? socket.in : socket.out;
    if (!co_await socket.await(needed, time_until(deadline))) break;
  }
  co_return fail("the TLS handshake timed out");
}

bool Stream::is_quiet() {
  // A read rather than a peek, so that TLS can take in a late session ticket.
  std::array<char, 1> byte{};
  return read_now(byte).would_block();
}

bool Stream::has_unread() {
  return (socket_->tls && SSL_has_pending(socket_->tls.get()) == 1) || socket_->has_arrivals();
}

bool Stream::peer_has_closed() const { return polls(descriptor(), POLLRDHUP); }

void Stream::shutdown_send() {
  socket_->notify_close();
  ::shutdown(descriptor(), SHUT_WR);
}

void Stream::reset_on_close() {
  const linger at_once{1, 0};
  ::setsockopt(descriptor(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  abort();
}

void Stream::abort() {
  socket_->aborted = true;
  socket_->loop.wake(socket_->in.waiting);
  socket_->loop.wake(socket_->out.waiting);
}

bool Stream::is_tls() const { return socket_->tls != nullptr; }
bool Stream::is_aborted() const { return socket_->aborted; }
int Stream::descriptor() const { return socket_->edges.descriptor(); }
Loop& Stream::loop() const { return socket_->loop; }

}  // namespace penstock::net
