#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "penstock/limit/state.hpp"
#include "rules.hpp"

namespace penstock::limit {
namespace {

bool admits(Table& table, const RulePtr& rule, std::uint64_t who, std::int64_t cost = 1, Micros at = {}) {
  Ticket ticket = ticket_for(rule, who, cost);
  table.admit(ticket, origin + at);
  return ticket.outcome == Outcome::admitted;
}

TEST(Table, IsExactAcrossThreads) {
  Table table(1'000'000);
  const RulePtr own = make_rule(Algorithm::sliding_log, 30, 1h, "own");
  const RulePtr all = make_rule(Algorithm::token_bucket, 2900, 1h, "all");
  std::atomic<int> admitted = 0;
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread] {
        for (std::uint64_t i = 0; i < 2000; ++i) {
          Ticket ticket{.charges = {{own.get(), client(1 + i % 100)}, {all.get(), client(0)}}};
          if (thread % 2 == 0) std::swap(ticket.charges[0], ticket.charges[1]);
          table.admit(ticket, origin);
          admitted += ticket.outcome == Outcome::admitted ? 1 : 0;
        }
      });
    }
  }
  EXPECT_EQ(admitted, 2900);
  int left = 0;
  for (std::uint64_t who = 1; who <= 100; ++who) {
    while (admits(table, own, who)) ++left;
  }
  EXPECT_EQ(left, 100);
}

TEST(Table, FloodForgivesNoExhaustedKey) {
  for (const auto& [size, exhausted] :
       {std::pair(2U, 1U), std::pair(100U, 99U), std::pair(20'000U, 15'000U)}) {
    Table table(size);
    const RulePtr rule = token_bucket(2, 1h, 2);
    for (std::uint64_t who = 0; who < exhausted; ++who) admits(table, rule, who, 2);
    for (std::uint64_t who = size; who < size + 30'000; ++who) ASSERT_TRUE(admits(table, rule, who));
    for (std::uint64_t who = 0; who < exhausted; ++who) ASSERT_FALSE(admits(table, rule, who));
    EXPECT_EQ(table.stats().keys, size);
    EXPECT_EQ(table.stats().evicted, exhausted + 30'000 - size);
    EXPECT_EQ(table.stats().evicted_exhausted, 0U);
  }
}

TEST(Table, EvictsTheExpiredAndThenTheLeastUsed) {
  Table table(3);
  const RulePtr brief = make_rule(Algorithm::token_bucket, 1, 1s, "brief");
  const RulePtr rule = make_rule(Algorithm::fixed_window, 10, 1h);
  admits(table, rule, 1, 8);
  admits(table, rule, 2, 2);
  admits(table, brief, 3);
  admits(table, rule, 4, 5, 5s);
  EXPECT_EQ(table.stats().evicted, 0U);
  admits(table, rule, 5, 5, 5s);
  EXPECT_FALSE(admits(table, rule, 1, 3, 5s));
  EXPECT_FALSE(admits(table, rule, 4, 6, 5s));
  EXPECT_TRUE(admits(table, rule, 2, 10, 5s));
}

TEST(Table, CountsTheExhaustedKeysThatItMustDrop) {
  Table table(50);
  const RulePtr rule = token_bucket(1, 1h, 1);
  for (std::uint64_t who = 0; who < 80; ++who) admits(table, rule, who);
  EXPECT_EQ(table.stats().keys, 50U);
  EXPECT_EQ(table.stats().evicted_exhausted, 30U);
}

TEST(Table, ReusesExpiredRoomBeforeItGrows) {
  Table table(1000);
  const RulePtr rule = token_bucket(1, 1s, 1);
  for (int who = 0; who < 5000; ++who) admits(table, rule, static_cast<std::uint64_t>(who), 1, who * 100ms);
  EXPECT_LT(table.stats().keys, 50U);
}

TEST(Table, RefusesFromItsMirrorOnlyWhereUsageCannotFall) {
  const auto refuses = [](auto change, Micros age) {
    Table table(10);
    const RulePtr rule = make_rule(Algorithm::fixed_window, 1, 1h);
    change(*rule);
    table.mirror(*rule, client(1), Window{.used = 1, .start = origin, .end = origin + 1h, .at = origin},
                 origin);
    table.mirror(*rule, client(1), Ban{}, origin);
    Ticket ticket = ticket_for(rule);
    return table.refuse_from_mirror(ticket, origin + age, 1s);
  };
  EXPECT_TRUE(refuses([](Rule&) {}, 1s));
  EXPECT_FALSE(refuses([](Rule&) {}, 1s + 1us));
  EXPECT_FALSE(refuses([](Rule& rule) { rule.count = 2; }, 0s));
  EXPECT_FALSE(refuses([](Rule& rule) { rule.settles = true; }, 0s));
  EXPECT_FALSE(refuses([](Rule& rule) { rule.ban = 1h; }, 0s));
  EXPECT_FALSE(refuses([](Rule& rule) { rule.shadow = true; }, 0s));
}

}  // namespace
}  // namespace penstock::limit
