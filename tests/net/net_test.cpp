#include <gtest/gtest.h>

#include <thread>

#include "penstock/net/proxy_protocol.hpp"
#include "penstock/net/stream.hpp"

namespace penstock::net {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

struct Connected : testing::Test {
  Connected() {
    Acceptor acceptor(loop, {"127.0.0.1", 0});
    near = loop.run(dial(loop, {"localhost", acceptor.port()}, nullptr, 10s)).value();
    far = Stream(loop, loop.run(acceptor.accept()).descriptor);
  }

  Loop loop;
  Stream near;
  Stream far;
  std::array<char, 64> bytes{};
};

Task<std::string> read_to_end(Stream& stream) {
  std::string all;
  std::vector<char> piece(65536);
  for (;;) {
    const Transfer got = co_await stream.read(piece, 10s);
    if (got.bytes == 0) co_return all;
    all.append(piece.data(), got.bytes);
  }
}

TEST_F(Connected, WritesMoreThanTheKernelHolds) {
  std::string large;
  large.resize(20'000'000, 'x');
  auto reading = read_to_end(far);
  EXPECT_FALSE(loop.run(near.write(Parts{"head", large, "tail"}, 10s)));
  near.shutdown_send();
  EXPECT_TRUE(loop.run(std::move(reading)) == "head" + large + "tail");
}

TEST_F(Connected, AReadTimesOutAndTheStreamStaysUsable) {
  EXPECT_EQ(loop.run(far.read(bytes, 1ms)).error, std::errc::timed_out);
  near.write_now({"late"});
  EXPECT_EQ(loop.run(far.read(bytes, 10s)).bytes, 4U);
}

TEST_F(Connected, SeesACloseThatCameWithTheLastBytes) {
  near.write_now({"last"});
  near = {};
  EXPECT_EQ(loop.run(far.read(bytes, 10s)).bytes, 4U);
  const Transfer end = loop.run(far.read(bytes, 10s));
  EXPECT_EQ(end.bytes, 0U);
  EXPECT_FALSE(end.error);
}

TEST_F(Connected, SeesAResetThatCameWithTheLastBytes) {
  near.write_now({"last"});
  near.reset_on_close();
  near = {};
  EXPECT_EQ(loop.run(far.read(bytes, 10s)).bytes, 4U);
  EXPECT_EQ(loop.run(far.read(bytes, 10s)).error, std::errc::connection_reset);
}

TEST_F(Connected, ACancelledReadTakesNothing) {
  {
    const auto cancelled = far.read(bytes, no_timeout);
  }
  near.write_now({"kept"});
  EXPECT_EQ(loop.run(far.read(bytes, 10s)).bytes, 4U);
}

TEST_F(Connected, AbortEndsAWaitingRead) {
  auto waiting = far.read(bytes, no_timeout);
  far.abort();
  EXPECT_EQ(loop.run(std::move(waiting)).error, std::errc::operation_canceled);
}

TEST_F(Connected, TheProxyHeaderLeavesWhatFollows) {
  auto header = read_proxy_header(far, 10s);
  near.write_now({"PROXY TCP4 192.0.2.7 192.0.2.1 1 2\r\nGET"});
  EXPECT_EQ(loop.run(std::move(header)).source, Address::parse("192.0.2.7"));
  EXPECT_EQ(std::string_view(bytes.data(), far.read_now(bytes).bytes), "GET");
}

TEST(Loop, OffloadsToAnotherThreadAndRethrows) {
  Loop loop;
  std::thread::id other = std::this_thread::get_id();
  loop.run(loop.offload([&] { other = std::this_thread::get_id(); }));
  EXPECT_NE(other, std::this_thread::get_id());
  EXPECT_THROW(loop.run(loop.offload([] { throw std::range_error("thrown"); })), std::range_error);
}

Task<> wait_for(Event& event, int& woken) {
  co_await event.wait();
  ++woken;
}

TEST(TaskGroup, FreesWhatEndsAndCancelsTheRest) {
  Loop loop;
  Event first(loop);
  Event never(loop);
  int woken = 0;
  TaskGroup group(loop);
  auto last = wait_for(first, woken);
  group.add(wait_for(first, woken));
  group.add(wait_for(never, woken));
  first.notify();
  loop.run(std::move(last));
  EXPECT_EQ(woken, 2);
  EXPECT_EQ(group.size(), 1U);
  group.cancel();
  EXPECT_EQ(group.size(), 0U);
}

TEST(ProxyHeader, ReadsBothVersionsAndWaitsForEveryPrefix) {
  using State = ProxyHeader::State;
  const auto binary = "\r\n\r\n\0\r\nQUIT\n"s;
  const std::pair<std::string, const char*> valid[] = {
      {"PROXY TCP6 2001:db8::7 ::1 65535 80\r\n", "2001:db8::7"},
      {"PROXY UNKNOWN\r\n", ""},
      {binary + "\x21\x11\0\x0f\xc0\0\2\7\x7f\0\0\1\0\1\0\2\4\0\0"s, "192.0.2.7"},
      {binary + "\x20\0\0\0"s, ""},
  };
  for (const auto& [header, source] : valid) {
    for (std::size_t size = 0; size < header.size(); ++size) {
      EXPECT_EQ(parse_proxy_header(header.substr(0, size)).state, State::incomplete) << size;
    }
    const ProxyHeader parsed = parse_proxy_header(header + "GET /");
    EXPECT_EQ(parsed.state, State::complete);
    EXPECT_EQ(parsed.length, header.size());
    EXPECT_EQ(parsed.source, Address::parse(source));
  }
  for (const auto& invalid :
       {"GET / HTTP/1.1\r\n"s, "PROXY TCP4 x 1.1.1.1 1 2\r\n"s, "PROXY \r\n"s,
        "PROXY " + std::string(200, 'x'), binary + "\x31\x11\0\0"s, binary + "\x21\x21\0\4abcd"s}) {
    EXPECT_EQ(parse_proxy_header(invalid).state, State::invalid) << invalid;
  }
}

}  // namespace
}  // namespace penstock::net
