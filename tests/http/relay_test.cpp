#include "penstock/http/relay.hpp"

#include <gtest/gtest.h>
#include <sys/socket.h>

namespace penstock::http {
namespace {

using namespace std::chrono_literals;

struct Pair {
  explicit Pair(net::Loop& loop) {
    std::array<int, 2> ends{};
    EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    near.stream = net::Stream(loop, ends[0]);
    far = net::Stream(loop, ends[1]);
  }

  Connection near;
  net::Stream far;
};

// As when an upstream answers early. Otherwise the next request would be dropped as the rest of this body.
TEST(Relay, CancelledUploadHasCountedWhatItTook) {
  net::Loop loop;
  Pair client(loop);
  Pair upstream(loop);
  const std::string body(40'000, 'x');
  while (upstream.near.stream.write_now({body}).bytes > 0) {
  }

  Reader request(Kind::request);
  request.start(client.near, 10s);
  client.far.write_now({"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 40000\r\n\r\n"});
  ASSERT_EQ(loop.run(request.read_head(10s)), Trouble::none);
  ASSERT_EQ(client.far.write_now({body}).bytes, body.size());

  Writer forwarded;
  forwarded.start(upstream.near.stream, 10s);
  forwarded.end_head(Framing::length, body.size());
  {
    const auto upload = relay_body(request, forwarded);
    while (!forwarded.progress.writing) loop.run(loop.sleep(1ms));
    ASSERT_TRUE(upload.running());
  }
  std::string unread(body.size(), ' ');
  EXPECT_EQ(request.parser().remaining(), client.near.stream.read_now(unread).bytes);
  EXPECT_LT(request.parser().remaining(), body.size());
}

}  // namespace
}  // namespace penstock::http
