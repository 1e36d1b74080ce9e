#include "penstock/policy/spelling.hpp"

#include <gmock/gmock.h>

#include <random>

#include "penstock/policy/pattern.hpp"

namespace penstock::policy {
namespace {

using Texts = std::vector<std::string>;

/// Empty if the path is refused.
Texts readings_of(std::string_view path) {
  PathReadings readings;
  Texts texts;
  if (!readings.read(path)) return texts;
  for (std::size_t index = 0; index < readings.size(); ++index) texts.push_back(path_text(readings[index]));
  return texts;
}

TEST(PathReadings, ListEveryPathThatABackendMayServe) {
  const std::pair<const char*, Texts> cases[] = {
      {"/", {"/"}},
      {"//API//Login/", {"/api/login"}},
      {"/api/%6Cogin", {"/api/login"}},
      {"/%C3%89T%C3%89", {"/été"}},
      {"/100%/%zz/%4", {"/100%/%zz/%4"}},
      {"/%256Cogin", {"/%6cogin"}},
      {"/a/.../.b", {"/a/.../.b"}},
      {"/api/./login", {"/api/login", "/api/./login"}},
      {"/static/%2e%2E/login", {"/login", "/static/../login"}},
      {"/../login", {"/login", "/../login"}},
      {"/a//../b", {"/b", "/a/b", "/a/../b"}},
      {"/login;x=1", {"/login;x=1", "/login"}},
      {"/a;x/;y/b", {"/a;x/;y/b", "/a/b"}},
      {"/login%20", {"/login ", "/login"}},
      {"/login%0A", {"/login\n", "/login"}},
      {"/api%2flogin", {"/api%2Flogin", "/api/login"}},
      {"/api\\login", {"/api%2Flogin", "/api/login"}},
      {"/static/..%2Flogin", {}},
      {"/static%2F../login", {}},
      {"/static/%2e%2e%5clogin", {}},
      {"/static/..;/login", {}},
      {"/static/..%20/login", {}},
      {"/login%00.png", {}},
      {"/login#x", {}},
  };
  for (const auto& [path, expected] : cases) EXPECT_EQ(readings_of(path), expected) << path;
}

TEST(PathReadings, EncodingAndCaseChangeNoReading) {
  std::mt19937 random(1);
  const std::string_view pieces[] = {"/", "/", "a", "bc", ".", "..", ";", "x.json"};
  for (int round = 0; round < 5000; ++round) {
    std::string plain = "/";
    for (auto left = random() % 10; left > 0; --left) plain += pieces[random() % std::size(pieces)];
    std::string disguised;
    for (char c : plain) {
      if (random() % 2 == 0) c = static_cast<char>(std::toupper(c));
      const bool encodes = c != '/' && random() % 3 == 0;
      disguised +=
          encodes ? std::string{'%', "01234567"[c >> 4], "0123456789abcdef"[c & 15]} : std::string{c};
    }
    ASSERT_EQ(readings_of(disguised), readings_of(plain)) << disguised;
  }
}

TEST(CapturedValue, IsOneForAllSpellingsOfAnId) {
  for (const char* spelling : {"42", "042", "42.json", "42.anything", "42;x", "0042.xml;x"}) {
    EXPECT_EQ(captured_value(spelling, true), "42") << spelling;
  }
  for (const char* name : {"jo.kim", "example.org", "10.0.0.1", "1.5", "0", ".json"}) {
    EXPECT_EQ(captured_value(name, true), name);
  }
  EXPECT_EQ(captured_value("a.json", false), "a.json");
}

TEST(PlainValue, IsTrimmedAndFolded) {
  const std::pair<std::string, const char*> cases[] = {
      {" \tAlice\r\n", "alice"}, {"\u00a0 ALICE\u3000", "alice"}, {"ÉMILE", "émile"}, {"\u212Aim", "kim"},
      {"\u017Fam", "sam"},       {"김 철수", "김 철수"},          {"A\xff", "a\xff"}};
  for (auto [text, expected] : cases) {
    make_plain_value(text);
    EXPECT_EQ(text, expected);
  }
}

TEST(BareHost, DropsThePortAndTheFinalDot) {
  EXPECT_EQ(bare_host("api.example.com.:8443"), "api.example.com");
  EXPECT_EQ(bare_host("[::1]:80"), "[::1]");
  EXPECT_EQ(bare_host(""), "");
}

TEST(Pattern, ReadsMethodsHostAndPath) {
  const Pattern pattern = Pattern::parse("get, Post  *.Example.com/V1//{id}/*");
  EXPECT_EQ(pattern.methods, method_bit("GET") | method_bit("HEAD") | method_bit("POST"));
  EXPECT_TRUE(pattern.matches_host("a.b.EXAMPLE.com"));
  EXPECT_FALSE(pattern.matches_host("example.com"));
  EXPECT_FALSE(pattern.matches_host("badexample.com"));
  EXPECT_EQ(pattern.segments.at(0).text, "v1");
  EXPECT_EQ(pattern.capture("id"), 1U);
  EXPECT_TRUE(pattern.rest);
}

TEST(Pattern, RefusesWhatWouldNotMeanWhatItSeemsTo) {
  for (const char* text :
       {"login", "POST", "PSOT /a", "POST/a", ", /a", "/a/*/b", "/a*", "/*.png", "/{a}.json", "/{}", "/:id",
        "/{a}/{a}", "/a?b=1", "/a;b", "/a/../b", "/a /b", "http://h/a", "h:80/a"}) {
    EXPECT_THROW(Pattern::parse(text), std::invalid_argument) << text;
  }
}

TEST(Pattern, HasAtMostItsStatedDepth) {
  std::string text;
  for (std::size_t depth = 0; depth < Pattern::max_segments; ++depth) text += "/a";
  EXPECT_EQ(Pattern::parse(text).segments.size(), Pattern::max_segments);
  EXPECT_THROW(Pattern::parse(text + "/a"), std::invalid_argument);
}

TEST(RouteIndex, FindsEveryMatchInTheOrderOfTheFile) {
  RouteIndex index;
  std::uint32_t route = 0;
  for (const char* text : {"/a/b", "/{x}/b", "/a/*", "/a", "/", "/*"})
    index.add(Pattern::parse(text), route++);
  const std::pair<std::vector<std::string_view>, std::vector<std::uint32_t>> cases[] = {
      {{}, {4, 5}},         {{"a"}, {2, 3, 5}},        {{"a", "b"}, {0, 1, 2, 5}},
      {{"z", "b"}, {1, 5}}, {{"a", "b", "c"}, {2, 5}}, {{"ab"}, {5}}};
  std::vector<std::uint32_t> found;
  for (const auto& [path, expected] : cases) {
    index.find(path, found);
    EXPECT_EQ(found, expected) << path_text(path);
  }
}

}  // namespace
}  // namespace penstock::policy
