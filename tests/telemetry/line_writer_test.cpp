#include "penstock/telemetry/line_writer.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "scratch.hpp"

namespace penstock::telemetry {
namespace {

void submit(LineWriter& writer, std::string lines) {
  writer.submit(lines);
  EXPECT_TRUE(lines.empty());
}

TEST(LineWriter, KeepsEveryLineOfManyThreadsWhole) {
  const Scratch scratch;
  {
    LineWriter writer(1 << 20);
    writer.open(scratch / "log");
    std::vector<std::jthread> threads;
    for (const char letter : {'a', 'b', 'c'}) {
      threads.emplace_back([&writer, letter] {
        for (int i = 0; i < 500; ++i) submit(writer, std::string(20, letter) + '\n');
      });
    }
  }
  std::map<std::string, int> counts;
  for (const std::string& line : scratch.lines("log")) ++counts[line];
  EXPECT_EQ(counts,
            (std::map<std::string, int>{
                {std::string(20, 'a'), 500}, {std::string(20, 'b'), 500}, {std::string(20, 'c'), 500}}));
}

TEST(LineWriter, DropsAndCountsWhatPassesItsBacklog) {
  const Scratch scratch;
  {
    LineWriter writer(8);
    writer.open(scratch / "log");
    submit(writer, "one\ntwo\nthree\n");
    submit(writer, "four\n");
    EXPECT_EQ(writer.dropped_lines(), 3U);
  }
  EXPECT_EQ(scratch.lines("log"), std::vector<std::string>{"four"});
}

TEST(LineWriter, AppendsToTheOldFileWhenANewOneCannotBeOpened) {
  const Scratch scratch;
  scratch.write("log", "before\n");
  {
    LineWriter writer(100);
    writer.open(scratch / "log");
    EXPECT_THROW(writer.open(scratch / "missing/log"), std::system_error);
    submit(writer, "after\n");
  }
  EXPECT_EQ(scratch.lines("log"), (std::vector<std::string>{"before", "after"}));
}

}  // namespace
}  // namespace penstock::telemetry
