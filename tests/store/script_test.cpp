#include <fmt/format.h>

#include "penstock/store/format.hpp"
#include "penstock/store/store.hpp"
#include "store/errands.hpp"
#include "test_redis.hpp"

namespace penstock::embedded {
extern const std::string_view lua_muldiv;
}

namespace penstock::store {
namespace {

using limit::Algorithm;
using limit::make_rule;
using limit::origin;
using limit::RulePtr;
using limit::Shape;

std::string hex(std::string_view bytes) {
  return fmt::format("{:02x}", fmt::join(std::vector<unsigned char>(bytes.begin(), bytes.end()), ""));
}

std::string key_of(const RulePtr& rule, Shape shape, std::uint64_t who = 1) {
  std::string key;
  append_key(key, "penstock", limit::client(who), rule->name, shape);
  return key;
}

class Scripts : public testing::Test {
 protected:
  limit::Charge send(const RulePtr& rule, Micros at, std::int64_t cost = 1) {
    limit::Ticket ticket = limit::ticket_for(rule, 1, cost);
    const JobPtr job = admit_job(ticket);
    redis_.run({&job, 1}, origin + at);
    EXPECT_EQ(job->status, Job::Status::done);
    judge_all(ticket, *job);
    return ticket.charges.front();
  }

  std::string stored(const RulePtr& rule, Shape shape) {
    return hex(redis_.call({"GET", key_of(rule, shape)}).text);
  }

  net::Loop loop_;
  TestRedis redis_{loop_};
};

TEST_F(Scripts, MultiplyDivideMatchesWideIntegers) {
  __extension__ using Wide = __int128;
  constexpr std::int64_t most_a = (std::int64_t{1} << 52) - 1;
  constexpr std::int64_t most = (std::int64_t{1} << 45) - 1;
  const std::string script = fmt::format(
      "local muldiv = (function() {} end)() return {{muldiv(ARGV[1] + 0, ARGV[2] + 0, ARGV[3] + 0)}}",
      embedded::lua_muldiv);
  limit::Dice dice(1);
  int beyond_doubles = 0;
  for (int i = 0; i < 3000; ++i) {
    const auto pick = [&](std::int64_t top) {
      return dice.one_in(3) ? top - dice.between(0, 3) : dice.any_size(top);
    };
    const std::int64_t a = pick(most_a);
    const std::int64_t b = pick(most);
    const std::int64_t c = pick(most);
    const auto reply =
        redis_.call({"EVAL", script, "0", std::to_string(a), std::to_string(b), std::to_string(c)});
    const Wide product = Wide{a} * b;
    ASSERT_EQ(reply.elements.at(1).integer, static_cast<std::int64_t>(product % c))
        << a << '*' << b << '/' << c;
    if (product / c >> 53 != 0) continue;
    ASSERT_EQ(reply.elements.at(0).integer, static_cast<std::int64_t>(product / c))
        << a << '*' << b << '/' << c;
    beyond_doubles += product >> 53 != 0 ? 1 : 0;
  }
  EXPECT_GT(beyond_doubles, 500);
}

// These bytes are in users' databases. A later release may only append to them.

TEST_F(Scripts, KeysAndBucketsAreStoredAsDocumented) {
  const RulePtr rule = limit::token_bucket(10, 1min, 50);
  EXPECT_EQ(key_of(rule, Shape::bucket), "penstock:{AQAAAAAAAAAAAAAAAAAAAA}:limit:b");
  send(rule, 0s, 3);
  send(rule, 1s);
  EXPECT_EQ(stored(rule, Shape::bucket), "01040000000080969800000040829d282d740d0a000000003c000000");
  rule->settles = true;
  redis_.call({"FLUSHALL"});
  send(rule, 0s);
  EXPECT_EQ(stored(rule, Shape::bucket).substr(56), "00408e282d740d");
}

TEST_F(Scripts, QuotasAreStoredAsDocumentedAndAppendedFieldsAreIgnored) {
  const RulePtr rule = make_rule(Algorithm::quota, 10'000, {});
  rule->calendar = limit::Calendar::month;
  send(rule, 1s, 800);
  send(rule, 2s, 80);
  EXPECT_EQ(stored(rule, Shape::window),
            "017003000000000000000000408e282d740d00e0a2c59c760d80c4ac282d740d40829d282d740d");
  redis_.call({"APPEND", key_of(rule, Shape::window), "from a later release"});
  EXPECT_EQ(send(rule, 3s).verdict.remaining, 9119);
}

TEST_F(Scripts, LogsAndBansAreStoredAsDocumented) {
  const RulePtr rule = make_rule(Algorithm::sliding_log, 3, 1min);
  rule->ban = 1h;
  send(rule, 0s, 2);
  send(rule, 1s);
  send(rule, 2s);
  std::vector<std::string> list;
  for (const auto& element : redis_.call({"LRANGE", key_of(rule, Shape::log), "0", "-1"}).elements) {
    list.push_back(hex(element.text));
  }
  EXPECT_EQ(list, (std::vector<std::string>{"01030000000000408e282d740d40829d282d740d3c000000",
                                            "00408e282d740d0200000000", "40829d282d740d0100000000"}));
  EXPECT_EQ(stored(rule, Shape::ban), "0180c4ac282d740d806840ff2d740d000000000000000000000000");
}

TEST_F(Scripts, DamagedValueFailsOnlyItsOwnRequest) {
  limit::Dice dice(1);
  for (int round = 0; round < 280; ++round) {
    const RulePtr rule = limit::random_rule(dice, static_cast<Algorithm>(round % 7));
    rule->name = std::to_string(round);
    rule->ban = 1h;
    std::string junk(static_cast<std::size_t>(dice.between(0, 48)), '\0');
    for (char& byte : junk) byte = static_cast<char>(dice.one_in(2) ? 0 : dice.between(0, 255));
    const bool looks_ours = !junk.empty() && dice.one_in(2);
    if (!junk.empty()) junk[0] = looks_ours ? '\1' : '\2';
    const Shape shape = dice.one_in(5) ? Shape::ban : shape_of(*rule);
    if (shape == Shape::log && dice.one_in(2)) {
      redis_.call({"RPUSH", key_of(rule, shape), junk, junk});
    } else {
      redis_.call({"SET", key_of(rule, shape), junk});
    }

    limit::Ticket own = limit::ticket_for(rule, 1);
    const std::vector jobs{admit_job(own), admit_job(limit::ticket_for(rule, 2))};
    redis_.run(jobs, origin);
    if (jobs[0]->status == Job::Status::done) judge_all(own, *jobs[0]);
    EXPECT_TRUE(looks_ours || jobs[0]->status == Job::Status::damaged) << round;
    EXPECT_TRUE(jobs[1]->status == Job::Status::done && !jobs[1]->is_refused()) << round;
  }
}

TEST_F(Scripts, ClockThatStepsBackGivesNothing) {
  for (const auto algorithm : {Algorithm::token_bucket, Algorithm::sliding_window, Algorithm::sliding_log}) {
    const RulePtr rule = make_rule(algorithm, 2, 10s);
    send(rule, 100s, 2);
    EXPECT_FALSE(send(rule, 50s).verdict.allowed);
    EXPECT_FALSE(send(rule, 100s).verdict.allowed);
  }
}

TEST_F(Scripts, LongLogIsTrimmedInStepsYetAdmitsWhatFits) {
  const RulePtr rule = make_rule(Algorithm::sliding_log, 5001, 1min);
  rule->settles = true;  // So that each request has an entry of its own.
  for (int call = 0; call < 20; ++call) {
    std::vector<JobPtr> jobs;
    for (int i = 0; i < 250; ++i) jobs.push_back(admit_job(limit::ticket_for(rule)));
    redis_.run(jobs, origin + call * 1ms);
  }
  send(rule, 30s);
  EXPECT_EQ(send(rule, 61s).verdict.remaining, 999);
  EXPECT_EQ(send(rule, 61s, 4999).verdict.remaining, 0);
  EXPECT_EQ(redis_.call({"LLEN", key_of(rule, Shape::log)}).integer, 4);
}

TEST_F(Scripts, LeaseLapsesUnlessRenewed) {
  const RulePtr rule = make_rule(Algorithm::in_flight, 1, {});
  const JobPtr renewal = single_job(Op::add, 0, item_of(send(rule, 0s), Shape::slots));
  renewal->items.front().figure = 1;
  redis_.run({&renewal, 1}, origin + 10s);
  EXPECT_FALSE(send(rule, 24s).verdict.allowed);
  EXPECT_TRUE(send(rule, 25s).verdict.allowed);
}

TEST_F(Scripts, LapsedLeaseFreesNoOtherAndCountsAgainOnceRenewed) {
  const RulePtr rule = make_rule(Algorithm::in_flight, 5, {});
  const auto used_after = [&](Op op, std::uint64_t lease, Micros at) {
    Item item = item_of(limit::ticket_for(rule).charges.front(), Shape::slots);
    item.receipt.lease = lease;
    item.figure = op == Op::add ? 1 : 0;
    const JobPtr job = single_job(op, 0, item);
    redis_.run({&job, 1}, origin + at);
    return limit::used(job->items.front().state);
  };
  EXPECT_EQ(used_after(Op::admit, 1, 0s), 1);
  EXPECT_EQ(used_after(Op::admit, 2, 10s), 2);
  EXPECT_EQ(used_after(Op::add, 1, 16s), 2);
  EXPECT_EQ(used_after(Op::settle, 2, 26s), 1);
  EXPECT_EQ(used_after(Op::undo, 1, 26s), 0);
  EXPECT_EQ(redis_.call({"EXISTS", key_of(rule, Shape::slots)}).integer, 0);
}

TEST_F(Scripts, UndoGivesBackOnlyTheLastTurnOfAQueue) {
  const RulePtr rule = make_rule(Algorithm::leaky_bucket, 1, 1s);
  rule->queue = 5;
  rule->max_delay = 10s;
  const limit::Charge first = send(rule, 0s);
  const limit::Charge last = send(rule, 0s);
  const std::vector jobs{single_job(Op::undo, 0, item_of(first, Shape::bucket)),
                         single_job(Op::undo, 0, item_of(last, Shape::bucket))};
  redis_.run(jobs, origin);
  EXPECT_EQ(send(rule, 0s).verdict.delay, 1s);
}

TEST_F(Scripts, OutageDebtDoesNotReachTheNextWindow) {
  const RulePtr rule = make_rule(Algorithm::fixed_window, 10, 1min);
  for (const auto admitted_at : {59s, 60s}) {
    Item debt = item_of(limit::ticket_for(rule).charges.front(), Shape::window);
    debt.figure = 3;
    debt.receipt.at = origin + admitted_at;
    const JobPtr job = single_job(Op::add, 0, debt);
    redis_.run({&job, 1}, origin + 61s);
  }
  EXPECT_EQ(send(rule, 61s).verdict.remaining, 6);
}

TEST_F(Scripts, OverridesComeInPagesAndSurviveAFlush) {
  using Kind = config::Override::Kind;
  Shared shared(redis_.settings, 10);
  Store store(loop_, shared);
  std::vector<net::Task<net::Result<bool>>> puts;
  for (int i = 0; i < 1200; ++i) puts.push_back(store.put({Kind::consumer, std::to_string(i), "{}"}));
  for (auto& put : puts) ASSERT_EQ(loop_.run(std::move(put)).value(), false);

  Changes page{.more = true};
  std::vector<std::size_t> sizes;
  while (page.more) {
    page = loop_.run(store.changes(page.cursor)).value();
    sizes.push_back(page.overrides.size());
  }
  EXPECT_EQ(sizes, (std::vector<std::size_t>{500, 500, 200}));

  EXPECT_EQ(loop_.run(store.put({Kind::consumer, "7"})).value(), true);
  page = loop_.run(store.changes(page.cursor)).value();
  ASSERT_EQ(page.overrides.size(), 1U);
  EXPECT_EQ(page.overrides[0].json, std::nullopt);
  EXPECT_FALSE(page.restart);

  redis_.call({"FLUSHALL"});
  ASSERT_TRUE(loop_.run(store.put({Kind::plan, "a:b", "[]"})).has_value());
  page = loop_.run(store.changes(page.cursor)).value();
  EXPECT_TRUE(page.restart);
  ASSERT_EQ(page.overrides.size(), 1U);
  EXPECT_EQ(page.overrides[0].name, "a:b");
  EXPECT_EQ(loop_.run(store.get(Kind::plan, "a:b")).value().json, "[]");
}

TEST(Reply, ThatIsCutOrTooLongIsRefused) {
  const RulePtr rule = make_rule(Algorithm::in_flight, 2, {});
  const JobPtr job = admit_job(limit::ticket_for(rule));
  const std::string reply("\1\0\0\0\0\0\0\1\1\0\0\0\0!", 14);
  for (std::size_t size = 0; size <= reply.size(); ++size) {
    EXPECT_EQ(read_batch_reply(reply.substr(0, size), {&job, 1}).has_value(), size == 13) << size;
  }
}

}  // namespace
}  // namespace penstock::store
