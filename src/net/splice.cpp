#include "penstock/net/splice.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "penstock/net/spares.hpp"
#include "system.hpp"

namespace penstock::net {
namespace {

constexpr int pipe_size = 1 << 20;
/// Each pipe takes two descriptors, so slow readers beyond this many get plain copies.
constexpr int most_pipes = 32;
thread_local int open_pipes = 0;

struct Pipe {
  Pipe() {
    if (::pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) == 0) ::fcntl(ends[0], F_SETPIPE_SZ, pipe_size);
    ++open_pipes;
  }
  Pipe(const Pipe&) = delete;
  ~Pipe() {
    --open_pipes;
    if (ends[0] < 0) return;
    for (const int end : ends) ::close(end);
  }

  std::array<int, 2> ends{-1, -1};
};

thread_local Spares<Pipe> spare_pipes(4);

Transfer move_bytes(int from, int to, std::size_t most) {
  return outcome(::splice(from, nullptr, to, nullptr, most, SPLICE_F_NONBLOCK | SPLICE_F_MOVE));
}

}  // namespace

Task<Spliced> splice(Stream& from, Stream& to, std::uint64_t most, Micros write_timeout,
                     std::function<void(std::size_t)> on_taken) {
  Spliced spliced;
  if (from.is_aborted()) co_return spliced;
  auto pipe = spare_pipes.take();
  if (!pipe && open_pipes < most_pipes) pipe = std::make_unique<Pipe>();
  if (!pipe || pipe->ends[0] < 0) co_return spliced;

  spliced.bytes =
      move_bytes(from.descriptor(), pipe->ends[1], std::min<std::uint64_t>(most, pipe_size)).bytes;
  on_taken(spliced.bytes);
  for (std::size_t held = spliced.bytes; held > 0;) {
    Transfer sent = to.is_aborted() ? failed(ECANCELED) : move_bytes(pipe->ends[0], to.descriptor(), held);
    if (sent.would_block()) {
      const bool in_time = co_await to.writable(write_timeout);
      sent = in_time ? Transfer{} : failed(ETIMEDOUT);
    }
    spliced.write_error = sent.error;
    if (sent.error) co_return spliced;
    held -= sent.bytes;
  }
  spare_pipes.give(std::move(pipe));
  co_return spliced;
}

}  // namespace penstock::net
