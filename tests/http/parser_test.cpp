#include <gtest/gtest.h>

#include "http/parsed.hpp"

namespace penstock::http {
namespace {

std::string post(const std::string& fields, const std::string& body = "") {
  return "POST / HTTP/1.1\r\nHost: a\r\n" + fields + "\r\n" + body;
}

std::string get(const std::string& target) { return "GET " + target + " HTTP/1.1\r\nHost: a\r\n\r\n"; }

TEST(Parser, ReadsTheSameAtEverySplit) {
  const std::string cookie(900, 'c');
  const auto message = post("Transfer-Encoding: chunked\r\nCookie: " + cookie + "\r\nFolded: a\r\n b\r\n",
                            "3;x=y\r\nabc\r\n2\r\nde\r\n0\r\nConnection: close\r\nLate: 1\r\n\r\nNEXT");
  for (std::size_t step = 1; step <= message.size(); ++step) {
    const Parsed parsed(Kind::request, message, step);
    ASSERT_TRUE(parsed.parser.done()) << step;
    EXPECT_EQ(parsed.fields(), "Host=a;Cookie=" + cookie + ";Folded=a b;");
    EXPECT_EQ(parsed.body, "abcde");
    EXPECT_EQ(parsed.rest, "NEXT");
    EXPECT_TRUE(parsed.parser.head().keep_alive);
  }
}

TEST(Parser, EndsAnEmptyChunkedBodyThatComesByteByByte) {
  EXPECT_TRUE(Parsed(Kind::request, post("Transfer-Encoding: chunked\r\n", "0\r\n\r\n"), 1).parser.done());
}

TEST(Parser, RefusesWhatIsUnclear) {
  const std::pair<std::string, int> cases[] = {
      {"GET / HTTP/1.1\r\n\r\n", 400},
      {"GET / HTTP/1.1\nHost: a\n\n", 400},
      {"GET / HTTP/2.0\r\nHost: a\r\n\r\n", 505},
      {"CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n", 501},
      {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
      {"GET / HTTP/1.1\r\nHost: a/b\r\n\r\n", 400},
      {post("Host: b\r\n"), 400},
      {post("Content-Length: 1\r\nContent-Length: 2\r\n"), 400},
      {post("Transfer-Encoding: gzip\r\nContent-Length: 1\r\n"), 400},
      {post("Transfer-Encoding: chunked, gzip\r\n"), 400},
      {post("Transfer-Encoding: chunked, chunked\r\n"), 400},
      {post("Transfer-Encoding: chunked;x=1\r\n"), 400},
      {post("Transfer-Encoding: gzip, chunked\r\n"), 501},
      {post("Transfer-Encoding: chunked\r\n", "fffffffffffffffff\r\n"), 400},
      {post("Transfer-Encoding: chunked\r\n", "1;" + std::string(70'000, 'x')), 400},
      {post("Expect: a miracle\r\n"), 417},
      {get("*"), 400},
      {get("a/b"), 400},
      {get("/a#b"), 400},
      {get("/a\\b"), 400},
      {get("/%zz"), 400},
      {get("http://user@a/"), 400},
  };
  for (const auto& [message, status] : cases)
    EXPECT_EQ(Parsed(Kind::request, message).fault(), status) << message.substr(0, 90);
}

TEST(Parser, TakesSizesUpToItsLimitsAndNoMore) {
  const auto padded = [](std::size_t size) {
    return post("A: " + std::string(size - post("A: \r\n").size(), 'a') + "\r\n");
  };
  const auto with_fields = [](std::size_t count) {
    std::string fields;
    while (--count > 0) fields += "A: b\r\n";
    return post(fields);
  };
  const std::pair<std::string, int> cases[] = {
      {get(std::string(max_target_size, '/')), 0},
      {get(std::string(max_target_size + 1, '/')), 414},
      {get(std::string(1'000'000, '/')), 414},
      {padded(max_head_size), 0},
      {padded(max_head_size + 1), 431},
      {padded(1'000'000), 431},
      {with_fields(max_fields), 0},
      {with_fields(max_fields + 1), 431},
      {with_fields(100'000), 431},
  };
  for (const auto& [message, status] : cases) {
    for (const std::size_t step : {1000, 66'000}) {
      const Parsed parsed(Kind::request, message, step);
      EXPECT_EQ(parsed.fault(), status) << message.size() << " by " << step;
      EXPECT_EQ(parsed.parser.done(), status == 0);
    }
  }
}

TEST(Parser, TakesOutWhatBelongsToTheHop) {
  const Parsed parsed(Kind::request,
                      "GET HTTP://b:81?q=%zz HTTP/1.2\r\nHost: a\r\nConnection: X-Hop, host, upgrade\r\n"
                      "X-Hop: 1\r\nTE: trailers\r\nUpgrade: h2c\r\nKept: 2\r\n\r\n");
  EXPECT_EQ(parsed.fields(), "Host=b:81;Kept=2;");
  EXPECT_EQ(parsed.parser.head().target, "/?q=%zz");
  EXPECT_EQ(parsed.parser.head().upgrade, "");
}

TEST(Parser, FramesResponses) {
  struct Case {
    const char* head;
    bool answers_head;
    std::optional<Framing> framing;
  };
  const Case cases[] = {
      {"HTTP/1.1 200 OK\r\nContent-Length: 5", false, Framing::length},
      {"HTTP/1.1 200 OK\r\nContent-Length: 5", true, Framing::none},
      {"HTTP/1.1 304 \r\nContent-Length: 5", false, Framing::none},
      {"HTTP/1.1 204 \r\nTransfer-Encoding: chunked", false, Framing::none},
      {"HTTP/1.0 200 OK", false, Framing::until_close},
      {"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked", false, std::nullopt},
      {"HTTP/1.1 200 OK\r\nContent-Length: -1", false, std::nullopt},
      {"HTTP/1.1 600 Odd", false, std::nullopt},
  };
  for (const Case& c : cases) {
    const Parsed parsed(Kind::response, c.head + std::string("\r\n\r\n"), 1000, c.answers_head);
    EXPECT_EQ(parsed.parser.has_head() ? std::optional(parsed.parser.head().framing) : std::nullopt,
              c.framing)
        << c.head;
  }
}

}  // namespace
}  // namespace penstock::http
