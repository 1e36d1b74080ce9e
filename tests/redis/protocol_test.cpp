#include "penstock/redis/protocol.hpp"

#include <gtest/gtest.h>

namespace penstock::redis {
namespace {

using namespace std::string_literals;

TEST(Protocol, CommandsAreBinarySafe) {
  const std::string value = "a\0\r\n%s"s;
  std::string out;
  append_command(out, std::vector<std::string_view>{"SET", {}, value});
  EXPECT_EQ(out, "*3\r\n$3\r\nSET\r\n$0\r\n\r\n$6\r\n" + value + "\r\n");
}

TEST(Protocol, RepliesMayArriveInAnyPieces) {
  Decoder decoder;
  std::vector<Reply> replies;
  for (const char byte : "*3\r\n:7\r\n$-1\r\n$2\r\nhi\r\n-OOM full\r\n"s)
    ASSERT_TRUE(decoder.feed({&byte, 1}, replies));
  ASSERT_EQ(replies.size(), 2U);
  EXPECT_EQ(replies[0].elements.at(0).integer, 7);
  EXPECT_EQ(replies[0].elements.at(1).type, Reply::Type::nil);
  EXPECT_EQ(replies[0].elements.at(2).text, "hi");
  EXPECT_EQ(replies[1].type, Reply::Type::error);
}

TEST(Protocol, RefusesAnotherProtocolAndAnEndlessReply) {
  std::vector<Reply> replies;
  EXPECT_FALSE(Decoder().feed("HTTP/1.1 400 Bad Request\r\n", replies));
  EXPECT_FALSE(Decoder().feed("*512609997\r\n", replies));
  Decoder decoder;
  EXPECT_TRUE(decoder.feed("$999999999\r\n", replies));
  EXPECT_FALSE(decoder.feed(std::string(Decoder::max_reply, 'x'), replies));
}

TEST(Protocol, ErrorsAreKnownByTheirFirstWord) {
  for (const char* error : {"CLUSTERDOWN x", "MASTERDOWN x", "LOADING x", "READONLY x", "BUSY x", "OOM x",
                            "MISCONF x", "NOREPLICAS"}) {
    EXPECT_EQ(classify(error), Trouble::not_serving) << error;
  }
  for (const char* error : {"NOAUTH x", "WRONGPASS x", "NOPERM x"})
    EXPECT_EQ(classify(error), Trouble::credentials) << error;
  for (const char* error : {"BUSYKEY x", "ERR OOM", "WRONGTYPE x", ""})
    EXPECT_EQ(classify(error), Trouble::other) << error;
}

TEST(Protocol, SlotsFollowHashTags) {
  EXPECT_EQ(slot_of("123456789"), 0x31C3);
  EXPECT_EQ(slot_of("a:{123456789}:{b}"), 0x31C3);
  EXPECT_NE(slot_of("a{}{123456789}"), 0x31C3);
}

TEST(Protocol, RedirectionsNameAnyKindOfHost) {
  const HostPort sender{"asked", 1};
  EXPECT_EQ(parse_redirection("MOVED 7 redis-2:6380", sender)->target, (HostPort{"redis-2", 6380}));
  EXPECT_EQ(parse_redirection("ASK 7 ::1:6380", sender)->target, (HostPort{"::1", 6380}));
  EXPECT_EQ(parse_redirection("MOVED 7 :6380", sender)->target, (HostPort{"asked", 6380}));
  for (const char* error : {"MOVED 7 ?:6380", "MOVED 16384 a:1", "MOVED 7 a", "MOVED"}) {
    EXPECT_FALSE(parse_redirection(error, sender)) << error;
  }
}

}  // namespace
}  // namespace penstock::redis
