#include "proxy/meter.hpp"

#include <gtest/gtest.h>

#include "penstock/limit/rule.hpp"

namespace penstock::proxy {
namespace {

std::optional<std::int64_t> measure(const std::vector<std::string>& path, std::string_view type,
                                    std::string_view body, std::size_t step) {
  const Field fields[] = {{"Content-Type", type}};
  Meter meter(path, fields);
  for (std::size_t at = 0; at < body.size(); at += step) meter.feed(body.substr(at, step));
  return meter.figure();
}

TEST(Meter, FindsTheFigureAtEverySplit) {
  struct Case {
    const char* type;
    std::string body;
    std::optional<std::int64_t> figure;
  };
  const Case cases[] = {
      {"application/json", R"({"a":[1,{"total":9}], "usage" : {"in":{"total":8}, "total" : 42 }})", 42},
      {"application/json", R"({"text":"\"usage\":{\"total\":1}\\","usage":{"total":2.5}})", 3},
      {"application/json", R"({"text":"\ud83d","p":-Infinity,"usage":{"total":"7"}})", 7},
      {"application/json",
       "{\"deep\":" + std::string(500, '[') + std::string(500, ']') + R"(,"usage":{"total":6}})", 6},
      {"application/json", R"({"x":{"usage":{"total":5}},"usage":null,"total":4})", std::nullopt},
      {"application/json", R"({"usage":{"total":-5}})", std::nullopt},
      {"application/json", R"({"usage":{"total":1e30}})", limit::max_count},
      {"application/x-ndjson", "{\"usage\":{\"total\":1}}\n{\"usage\":{\"total\":2}}\n{\"usage\":null}\n", 2},
      {"text/event-stream",
       ": {\"\r\n\r\ndata: {\"usage\":\r\ndata: {\"total\":11}}\r\n\r\ndata: [DONE]\r\n\r\n", 11},
      {"text/event-stream",
       "data: {broken\n\ndata:{\"usage\":{\"total\":3}}\n\nid: {\"usage\":{\"total\":0}}\n\n", 3},
  };
  for (const Case& c : cases) {
    for (std::size_t step = 1; step <= c.body.size(); ++step) {
      ASSERT_EQ(measure({"usage", "total"}, c.type, c.body, step), c.figure) << c.body << " by " << step;
    }
  }
}

TEST(Meter, ReachesIntoArrays) {
  EXPECT_EQ(measure({"runs", "1", "n"}, "", R"({"runs":[{"n":1},{"n":2},{"n":3}]})", 99), 2);
}

}  // namespace
}  // namespace penstock::proxy
