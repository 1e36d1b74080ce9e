// How connections begin: resolving, connecting and accepting.

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>

#include "completion.hpp"
#include "penstock/net/stream.hpp"

namespace penstock::net {
namespace {

namespace ip = boost::asio::ip;
using boost::system::error_code;
using namespace std::chrono_literals;

ip::tcp::endpoint to_endpoint(const Address& address, std::uint16_t port) {
  const ip::address_v6 mapped(address.bytes);
  if (address.is_v4()) return {ip::make_address_v4(ip::v4_mapped, mapped), port};
  return {mapped, port};
}

Address to_address(const ip::tcp::endpoint& endpoint) {
  const ip::address address = endpoint.address();
  return address.is_v4() ? Address::from_v4(address.to_v4().to_bytes()) : Address{address.to_v6().to_bytes()};
}

ip::tcp::endpoint ask_endpoint(int descriptor, int (*ask)(int, sockaddr*, socklen_t*)) {
  ip::tcp::endpoint endpoint;
  auto size = static_cast<socklen_t>(endpoint.capacity());
  ask(descriptor, endpoint.data(), &size);
  return endpoint;
}

/// Descriptors from this number up are left to upstream connections, Redis and files.
int first_reserved_descriptor() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const auto most = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
  return most - std::max(most / 8, 8);
}

/// The kernel hands out the lowest free number.
bool has_spare_descriptor(int any_open) {
  const int lowest = ::fcntl(any_open, F_DUPFD_CLOEXEC, 0);
  if (lowest >= 0) ::close(lowest);
  return lowest >= 0 && lowest < first_reserved_descriptor();
}

}  // namespace

Address Stream::peer() const { return to_address(ask_endpoint(descriptor(), ::getpeername)); }

Task<Result<std::vector<Address>>> resolve(Loop& loop, std::string host, Micros timeout) {
  if (const auto literal = Address::parse(host)) co_return std::vector{*literal};
  ip::tcp::resolver resolver(loop.context());
  Completion<error_code, ip::tcp::resolver::results_type> resolved(loop);
  resolver.async_resolve(host, "0", ip::tcp::resolver::numeric_service, resolved.handler());
  const bool in_time = co_await resolved.wait(timeout);
  const error_code error = in_time ? std::get<0>(resolved.values()) : boost::asio::error::timed_out;
  if (error) co_return fail(fmt::format("cannot resolve {}: {}", host, error.message()));

  std::vector<Address> addresses;
  for (const auto& entry : std::get<1>(resolved.values())) {
    const Address address = to_address(entry.endpoint());
    if (!std::ranges::contains(addresses, address)) addresses.push_back(address);
  }
  co_return addresses;
}

Task<Result<Stream>> connect(Loop& loop, Address address, HostPort server, const TlsClient* tls,
                             Micros timeout) {
  const auto deadline = Clock::now() + timeout;
  ip::tcp::socket socket(loop.context());
  Completion<error_code> connected(loop);
  socket.async_connect(to_endpoint(address, server.port), connected.handler());
  const bool in_time = co_await connected.wait(timeout);
  error_code error = in_time ? std::get<0>(connected.values()) : boost::asio::error::timed_out;
  if (!error) socket.set_option(ip::tcp::no_delay(true), error);

  if (error) {
    const HostPort target{address.text(), server.port};
    co_return fail(fmt::format("cannot connect to {}: {}", target.text(), error.message()),
                   Clock::now() >= deadline);
  }
  Stream stream(loop, socket.release());
  if (tls != nullptr) {
    const auto shaken = co_await stream.handshake(tls->session(server.host), time_until(deadline));
    if (!shaken) co_return fail(shaken.error().cause, Clock::now() >= deadline);
  }
  co_return stream;
}

Task<Result<Stream>> dial(Loop& loop, HostPort server, const TlsClient* tls, Micros timeout) {
  const auto deadline = Clock::now() + timeout;
  const auto addresses = co_await resolve(loop, server.host, timeout);
  if (!addresses) co_return std::unexpected(addresses.error());

  std::string causes;
  auto untried = static_cast<int>(addresses->size());
  for (const Address& address : *addresses) {
    // An address that swallows packets must not use up the others' time.
    const Micros share = time_until(deadline) / untried--;
    auto attempt = co_await connect(loop, address, server, tls, share);
    if (attempt) co_return attempt;
    causes += (causes.empty() ? "" : "; ") + attempt.error().cause;
  }
  co_return fail(causes);
}

Acceptor::Acceptor(Loop& loop, const HostPort& address, bool v6_only)
    : first_reserved_(first_reserved_descriptor()) {
  try {
    const ip::tcp::endpoint endpoint(ip::make_address(address.host), address.port);
    ip::tcp::acceptor acceptor(loop.context(), endpoint.protocol());
    acceptor.set_option(ip::tcp::acceptor::reuse_address(true));
    acceptor.set_option(ip::tcp::no_delay(true));  // Accepted sockets inherit it.
    if (endpoint.address().is_v6()) acceptor.set_option(ip::v6_only(v6_only));
    acceptor.bind(endpoint);
    acceptor.listen();
    acceptor.non_blocking(true);
    socket_ = Stream(loop, acceptor.release());
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(fmt::format("cannot listen on {}: {}", address.text(), error.code().message()));
  }
}

Task<Acceptor::Accepted> Acceptor::accept(std::function<void()> make_room) {
  // A flood of connections must not keep the loop from those that it has.
  if (++accepted_ % 32 == 0) co_await socket_.readable(no_timeout);
  for (;;) {
    if (!crowded_ || has_spare_descriptor(socket_.descriptor())) {
      ip::tcp::endpoint peer;
      auto size = static_cast<socklen_t>(peer.capacity());
      const int descriptor =
          ::accept4(socket_.descriptor(), peer.data(), &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (descriptor >= 0) {
        crowded_ = descriptor + 1 >= first_reserved_;
        co_return Accepted{descriptor, to_address(peer)};
      }
      if (errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM) {
        co_await socket_.readable(no_timeout);
        continue;
      }
    }
    if (Clock::now() >= next_warning_) {
      next_warning_ = Clock::now() + 1min;
      spdlog::warn("near the limit of open files: new connections wait; raise it with ulimit -n");
    }
    if (make_room) make_room();
    co_await socket_.loop().sleep(100ms);
  }
}

std::uint16_t Acceptor::port() const { return ask_endpoint(socket_.descriptor(), ::getsockname).port(); }

}  // namespace penstock::net
