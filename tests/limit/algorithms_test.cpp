#include <gtest/gtest.h>

#include "penstock/limit/calendar.hpp"
#include "penstock/limit/state.hpp"
#include "rules.hpp"

namespace penstock::limit {
namespace {

using std::chrono::January, std::chrono::February, std::chrono::March, std::chrono::November;

Time utc(std::chrono::year_month_day day, Micros time = {}) { return std::chrono::sys_days(day) + time; }

class Algorithms : public testing::Test {
 protected:
  Charge send(const RulePtr& rule, Micros at, std::int64_t cost = 1) {
    Ticket ticket = ticket_for(rule, 1, cost);
    table_.admit(ticket, origin + at);
    return ticket.charges.front();
  }

  int passing(const RulePtr& rule, int count, Micros at) {
    int passed = 0;
    while (count-- > 0) passed += send(rule, at).verdict.allowed ? 1 : 0;
    return passed;
  }

  std::int64_t remaining(const RulePtr& rule, Micros at) {
    Charge charge = ticket_for(rule).charges.front();
    table_.inspect(charge, origin + at);
    return charge.verdict.remaining;
  }

  void settle(const Charge& charge, std::int64_t final_cost, Micros at) {
    table_.settle(charge, final_cost, origin + at);
  }

  Table table_{100};
};

RulePtr settling(Algorithm algorithm, std::int64_t count, Micros period) {
  RulePtr rule = make_rule(algorithm, count, period, std::to_string(static_cast<int>(algorithm)));
  rule->settles = true;
  return rule;
}

constexpr std::array refusing{Algorithm::token_bucket, Algorithm::fixed_window, Algorithm::sliding_window,
                              Algorithm::sliding_log};

TEST_F(Algorithms, TokenBucketRefillsUpToItsBurst) {
  const RulePtr rule = token_bucket(1, 1s, 5);
  EXPECT_EQ(passing(rule, 7, 0s), 5);
  EXPECT_EQ(passing(rule, 3, 2s), 2);
  EXPECT_EQ(passing(rule, 10, 10s), 5);
}

TEST_F(Algorithms, IdleBucketHasOnlyWhatItHasEarned) {
  const RulePtr rule = token_bucket(1, 1s, 10);
  EXPECT_EQ(passing(rule, 10, 0s), 10);
  EXPECT_EQ(passing(rule, 10, 3500ms), 3);
}

TEST_F(Algorithms, PartialRefillsAddUp) {
  const RulePtr rule = token_bucket(1, 3s, 10);
  int passed = 0;
  for (auto at = 0s; at < 30s; ++at) passed += passing(rule, 1, at);
  EXPECT_EQ(passed, 19);
}

TEST_F(Algorithms, EveryRateAdmitsExactlyItsBurst) {
  for (int rate = 1; rate <= 200; ++rate) {
    const RulePtr rule = make_rule(Algorithm::token_bucket, rate, 1s, std::to_string(rate));
    EXPECT_EQ(passing(rule, rate + 2, 0s), rate);
    EXPECT_EQ(passing(rule, rate + 2, 1s - 1us), rate - 1);
  }
}

TEST_F(Algorithms, FixedWindowAdmitsTwiceAcrossItsEdgeAndALogDoesNot) {
  const RulePtr window = make_rule(Algorithm::fixed_window, 10, 1min);
  const RulePtr log = make_rule(Algorithm::sliding_log, 10, 1min);
  EXPECT_EQ(passing(window, 10, 59900ms), 10);
  EXPECT_EQ(passing(window, 10, 60s), 10);
  EXPECT_EQ(passing(log, 10, 59900ms), 10);
  EXPECT_EQ(passing(log, 10, 60s), 0);
}

TEST_F(Algorithms, SlidingWindowWaitsOnlyForTheNextUnit) {
  const RulePtr rule = make_rule(Algorithm::sliding_window, 60, 1min);
  EXPECT_EQ(passing(rule, 60, 30s), 60);
  EXPECT_EQ(passing(rule, 20, 72s), 12);
  EXPECT_EQ(send(rule, 72s).verdict.wait, 1s);
}

TEST_F(Algorithms, SlidingWindowShowsWhatCanBeSpent) {
  const RulePtr rule = make_rule(Algorithm::sliding_window, 100, 10s);
  passing(rule, 50, 0s);
  EXPECT_EQ(send(rule, 11s).verdict.remaining, 54);
  EXPECT_EQ(passing(rule, 60, 11s), 54);
}

TEST_F(Algorithms, SlidingLogWaitsForItsOldestEntry) {
  const RulePtr rule = make_rule(Algorithm::sliding_log, 3, 10s);
  for (const auto at : {0s, 2s, 4s}) send(rule, at);
  EXPECT_EQ(send(rule, 6500ms).verdict.wait, 3500ms);
  EXPECT_EQ(passing(rule, 1, 10s - 1us), 0);
  EXPECT_EQ(passing(rule, 2, 10s), 1);
}

TEST_F(Algorithms, SlidingLogCountsRequestsOfOneMicrosecond) {
  EXPECT_EQ(passing(make_rule(Algorithm::sliding_log, 20, 1min), 100, 0s), 20);
}

TEST_F(Algorithms, NewKeyGetsItsFirstRequestAndNoMore) {
  for (const Algorithm algorithm : refusing) EXPECT_EQ(passing(settling(algorithm, 1, 10s), 2, 0s), 1);
}

TEST_F(Algorithms, LeakyBucketPacesItsQueue) {
  const RulePtr rule = make_rule(Algorithm::leaky_bucket, 10, 1s);
  rule->queue = 3;
  rule->max_delay = 10s;
  for (const auto delay : {0ms, 100ms, 200ms, 300ms}) EXPECT_EQ(send(rule, 0s).verdict.delay, delay);
  EXPECT_EQ(send(rule, 0s).verdict.wait, 100ms);
}

TEST_F(Algorithms, NobodyWaitsPastMaxDelay) {
  const RulePtr rule = token_bucket(1, 1s, 1);
  rule->max_delay = 1500ms;
  EXPECT_EQ(send(rule, 0s).verdict.delay, 0s);
  EXPECT_EQ(send(rule, 0s).verdict.delay, 1s);
  EXPECT_EQ(send(rule, 0s).verdict.wait, 500ms);
  EXPECT_EQ(send(rule, 500ms).verdict.delay, 1500ms);
}

TEST_F(Algorithms, ClockThatStepsBackGivesNothing) {
  for (const Algorithm algorithm : refusing) {
    const RulePtr rule = settling(algorithm, 2, 10s);
    EXPECT_EQ(passing(rule, 2, 100s), 2);
    EXPECT_EQ(passing(rule, 2, 50s), 0);
    EXPECT_EQ(passing(rule, 2, 100s), 0);
  }
}

TEST_F(Algorithms, MonthlyQuotaEndsWithTheMonth) {
  const RulePtr rule = make_rule(Algorithm::quota, 3, {});
  rule->calendar = Calendar::month;
  EXPECT_EQ(passing(rule, 3, 0s), 3);
  const Verdict last_day = send(rule, 30 * 24h).verdict;
  EXPECT_EQ(last_day.wait, 24h);
  EXPECT_EQ(last_day.window, 31 * 24h);
  EXPECT_EQ(passing(rule, 4, 31 * 24h), 3);
}

TEST(Calendar, FollowsTheZone) {
  struct Case {
    const char* name;
    const char* zone;
    Calendar calendar;
    Time now;
    Time start;
    Micros length;
  };
  const std::vector<Case> cases{
      {"midnight in Seoul", "Asia/Seoul", Calendar::day, utc(2027y / January / 1, 15h),
       utc(2027y / January / 1, 15h), 24h},
      {"just before it", "Asia/Seoul", Calendar::day, utc(2027y / January / 2, 15h - 1us),
       utc(2027y / January / 1, 15h), 24h},
      {"clocks go forward", "America/New_York", Calendar::day, utc(2027y / March / 14, 12h),
       utc(2027y / March / 14, 5h), 23h},
      {"clocks go back", "America/New_York", Calendar::day, utc(2027y / November / 7, 12h),
       utc(2027y / November / 7, 4h), 25h},
      {"no midnight", "America/Sao_Paulo", Calendar::day, utc(2018y / November / 4, 12h),
       utc(2018y / November / 4, 3h), 23h},
      {"back across midnight", "America/St_Johns", Calendar::day, utc(2010y / November / 7, 3h),
       utc(2010y / November / 7, 150min), 25h},
      {"leap month", "UTC", Calendar::month, utc(2028y / February / 29), utc(2028y / February / 1), 29 * 24h},
      {"Sunday", "UTC", Calendar::week, utc(2027y / January / 10, 23h), utc(2027y / January / 4), 7 * 24h},
      {"Monday", "UTC", Calendar::week, utc(2027y / January / 11), utc(2027y / January / 11), 7 * 24h},
  };
  for (const Case& c : cases) {
    const RulePtr rule = make_rule(Algorithm::quota, 1, {});
    rule->calendar = c.calendar;
    ASSERT_TRUE(cctz::load_time_zone(c.zone, &rule->zone));
    EXPECT_EQ(period_at(*rule, c.now), (Period{c.start, c.start + c.length})) << c.name;
  }
}

TEST_F(Algorithms, RefusedRequestCostsNothingOnOtherLimits) {
  for (const bool own_first : {true, false}) {
    Table table(100);
    const RulePtr own = make_rule(Algorithm::token_bucket, 5, 1min, "own");
    const RulePtr all = make_rule(Algorithm::token_bucket, 10, 1min, "all");
    for (const auto& [who, count] : {std::pair(1U, 20), std::pair(2U, 5)}) {
      Ticket ticket{.charges = {{own.get(), client(who)}, {all.get(), client(0)}}};
      if (!own_first) std::swap(ticket.charges[0], ticket.charges[1]);
      int passed = 0;
      for (int i = 0; i < count; ++i) {
        table.admit(ticket, origin);
        passed += ticket.outcome == Outcome::admitted ? 1 : 0;
      }
      EXPECT_EQ(passed, 5);
    }
  }
}

TEST_F(Algorithms, LimitsOfOneClientHaveTheirOwnCountersAndTheLongestWait) {
  const RulePtr wide = make_rule(Algorithm::token_bucket, 100, 1min, "wide");
  const RulePtr narrow = make_rule(Algorithm::token_bucket, 4, 1min, "narrow");
  const RulePtr slow = make_rule(Algorithm::sliding_log, 4, 1h, "slow");
  Ticket ticket{.charges = {{wide.get(), client(1)}, {slow.get(), client(1)}, {narrow.get(), client(1)}}};
  for (int i = 0; i < 6; ++i) {
    table_.admit(ticket, origin);
    EXPECT_EQ(ticket.outcome, i < 4 ? Outcome::admitted : Outcome::refused);
  }
  EXPECT_EQ(ticket.charges[0].verdict.remaining, 96);
  EXPECT_EQ(ticket.wait, 1h);
}

TEST_F(Algorithms, ChangedNumbersKeepWhatWasUsed) {
  for (const Algorithm algorithm : refusing) {
    passing(settling(algorithm, 50, 1h), 50, 0s);
    EXPECT_EQ(remaining(settling(algorithm, 500, 1h), 0s), 450);
    EXPECT_EQ(remaining(settling(algorithm, 60, 2h), 0s), 10);
    EXPECT_EQ(passing(settling(algorithm, 2, 2s), 1, 0s), 0);
  }
}

TEST_F(Algorithms, ShorterPeriodEndsTheWait) {
  for (const Algorithm algorithm : refusing) {
    passing(settling(algorithm, 2, 1h), 2, 0s);
    EXPECT_EQ(passing(settling(algorithm, 2, 2s), 3, 5s), 2);
  }
}

TEST_F(Algorithms, WaitIsTrueAfterALowerRate) {
  passing(token_bucket(10, 1s, 10), 10, 0s);
  const RulePtr lower = token_bucket(1, 10s, 10);
  EXPECT_EQ(send(lower, 0s).verdict.wait, 10s);
  EXPECT_EQ(passing(lower, 1, 10s - 1us), 0);
  EXPECT_EQ(passing(lower, 2, 10s), 1);
}

TEST_F(Algorithms, RefundGivesBackAndSettlingMayOverdraw) {
  for (const Algorithm algorithm : refusing) {
    const RulePtr rule = settling(algorithm, 100, 100s);
    settle(send(rule, 0s, 50), 20, 0s);
    EXPECT_EQ(remaining(rule, 0s), 80);
    settle(send(rule, 0s, 10), 500, 0s);
    EXPECT_FALSE(send(rule, 0s, 0).verdict.allowed);
  }
}

TEST_F(Algorithms, RefundMintsNothingAfterItsChargeHasLeft) {
  for (const Algorithm algorithm : refusing) {
    const RulePtr rule = settling(algorithm, 5, 10s);
    const Charge old = send(rule, 0s, 5);
    send(rule, 20s, 5);
    settle(old, 0, 20s);
    EXPECT_EQ(remaining(rule, 20s), 0);
  }
}

TEST_F(Algorithms, RefundMintsNothingAfterAReset) {
  for (const Algorithm algorithm : refusing) {
    const RulePtr rule = settling(algorithm, 5, 1h);
    const Charge old = send(rule, 0s, 5);
    table_.reset(old);
    EXPECT_TRUE(send(rule, 1s, 5).verdict.allowed);
    settle(old, 0, 1s);
    EXPECT_EQ(remaining(rule, 1s), 0);
  }
}

TEST_F(Algorithms, OverlappingRefundsNeverRaiseABucketsSustainedRate) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const RulePtr rule = settling(Algorithm::token_bucket, dice.between(1, 12), 1s);
    rule->name = std::to_string(seed);
    std::vector<Charge> running;
    std::int64_t kept = 0;
    for (Micros now{}; now < 10s; now += Micros(dice.between(0, 50'000))) {
      const Charge charge = send(rule, now, dice.between(1, rule->burst));
      if (charge.verdict.allowed) {
        running.push_back(charge);
        kept += charge.cost;
      }
      ASSERT_LE((kept - rule->burst) * rule->period, rule->count * now) << "seed " << seed;
      if (running.empty() || !dice.one_in(8)) continue;

      const auto ended = running.begin() + dice.between(0, std::ssize(running) - 1);
      const std::int64_t refund = dice.between(0, ended->cost);
      settle(*ended, ended->cost - refund, now);
      kept -= refund;
      running.erase(ended);
    }
    ASSERT_GT(kept, 0);
  }
}

TEST_F(Algorithms, TurnInAQueueIsNotRefunded) {
  const RulePtr rule = settling(Algorithm::leaky_bucket, 1, 1s);
  rule->queue = 5;
  rule->max_delay = 10s;
  settle(send(rule, 0s), 0, 0s);
  EXPECT_EQ(send(rule, 0s).verdict.delay, 1s);
}

TEST_F(Algorithms, InFlightIgnoresCostAndTime) {
  const RulePtr rule = make_rule(Algorithm::in_flight, 2, {});
  const Charge first = send(rule, 0s, 5);
  EXPECT_EQ(passing(rule, 3, 100h), 1);
  settle(first, 5, 100h);
  EXPECT_EQ(passing(rule, 3, 100h), 1);
}

TEST_F(Algorithms, RetriesDoNotExtendABan) {
  const RulePtr rule = token_bucket(1, 1s, 1);
  rule->ban = 1min;
  EXPECT_EQ(passing(rule, 2, 0s), 1);
  const Verdict retry = send(rule, 50s).verdict;
  EXPECT_TRUE(retry.banned);
  EXPECT_EQ(retry.wait, 10s);
  EXPECT_EQ(retry.remaining, 0);
  EXPECT_EQ(passing(rule, 1, 60s), 1);
}

TEST_F(Algorithms, OnlySettledChargesEarnABan) {
  const RulePtr rule = settling(Algorithm::sliding_log, 1, 1min);
  rule->ban = 1h;
  const Charge running = send(rule, 0s);
  EXPECT_FALSE(send(rule, 1s).verdict.banned);
  settle(running, 1, 2s);
  EXPECT_TRUE(send(rule, 3s).verdict.banned);
}

TEST_F(Algorithms, ShadowOnlyReports) {
  const RulePtr rule = settling(Algorithm::token_bucket, 1, 1h);
  rule->shadow = true;
  rule->ban = 1h;
  send(rule, 0s);
  Ticket ticket = ticket_for(rule);
  table_.admit(ticket, origin);
  EXPECT_EQ(ticket.outcome, Outcome::admitted);
  EXPECT_FALSE(ticket.charges[0].verdict.allowed);
  EXPECT_FALSE(ticket.charges[0].verdict.banned);
  settle(ticket.charges[0], 0, 0s);
  EXPECT_EQ(remaining(rule, 0s), 0);
}

class Exactness : public testing::TestWithParam<int> {};

TEST_P(Exactness, WaitRemainingAndResetAreExact) {
  int refusals = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const RulePtr rule = random_rule(dice, static_cast<Algorithm>(GetParam()));
    Table table(10);
    const auto look = [&](std::int64_t cost, Time at) {
      Charge charge = ticket_for(rule, 1, cost).charges.front();
      table.inspect(charge, at);
      return charge.verdict;
    };
    Time now = origin;
    for (int step = 0; step < 60; ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      now += random_pause(dice, *rule);
      const std::int64_t cost = dice.any_size(rule->capacity());
      Ticket ticket = ticket_for(rule, 1, cost);
      table.admit(ticket, now);
      const Verdict& verdict = ticket.charges.front().verdict;

      if (verdict.remaining > 0) {
        ASSERT_TRUE(look(verdict.remaining, now).allowed);
      }
      // A token bucket's `max_delay` admits more than remains, but not at once.
      const bool lends = rule->algorithm == Algorithm::token_bucket && rule->max_delay > 0s;
      if (!lends && verdict.remaining < rule->capacity()) {
        ASSERT_FALSE(look(verdict.remaining + 1, now).allowed);
      }
      ASSERT_LE(verdict.delay, rule->max_delay);
      if (verdict.reset == forever) continue;

      ASSERT_EQ(look(1, now + verdict.reset).remaining, rule->capacity());
      if (verdict.allowed) continue;
      ++refusals;
      ASSERT_GT(verdict.wait, 0s);
      ASSERT_TRUE(look(cost, now + verdict.wait).allowed);
      ASSERT_FALSE(look(cost, now + verdict.wait - 1us).allowed);
    }
  }
  EXPECT_GT(refusals, 1000);
}

INSTANTIATE_TEST_SUITE_P(EachAlgorithm, Exactness, testing::Range(0, 6));

}  // namespace
}  // namespace penstock::limit
