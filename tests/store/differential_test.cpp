// Holds the Lua and the C++ equal: the same random requests, settlements, resets and changes of rule go to a
// real Redis and to the local table, and every verdict must match.

#include <deque>

#include "penstock/store/format.hpp"
#include "store/errands.hpp"
#include "test_redis.hpp"

namespace penstock::store {
namespace {

using limit::Algorithm;
using limit::Charge;
using limit::Dice;
using limit::Outcome;
using limit::RulePtr;
using limit::Shape;
using limit::Ticket;

auto figures(const limit::Verdict& v) {
  return std::tuple(v.allowed, v.banned, v.remaining, v.wait.count(), v.reset.count(), v.delay.count(),
                    v.window.count());
}

struct Seen {
  int admitted = 0;
  int refused = 0;
  int banned = 0;
  int settled = 0;
  int merged = 0;
};

class Scenario {
 public:
  Scenario(TestRedis& redis, Algorithm first, int seed, Seen& seen)
      : redis_(redis), dice_(static_cast<std::uint64_t>(seed)), seen_(seen) {
    redis_.call({"FLUSHALL"});
    for (std::int64_t i = dice_.between(1, 3); i > 0; --i) {
      rules_.push_back(new_rule(rules_.empty() ? first : any_algorithm(), "limit-" + std::to_string(i)));
    }
  }

  /// One script call.
  void step() {
    now_ += random_pause(dice_, *any_rule());
    if (dice_.one_in(30)) reset();
    for (std::int64_t count = dice_.between(1, 6); count > 0; --count) {
      if (dice_.one_in(40)) change_a_rule();
      if (!running_.empty() && dice_.one_in(3)) {
        settle();
      } else {
        request();
      }
    }
    redis_.run(jobs_, now_);
    for (Asked& asked : asked_) ASSERT_NO_FATAL_FAILURE(compare(asked));
    jobs_.clear();
    asked_.clear();
  }

 private:
  struct Asked {
    Ticket local;
    Ticket remote;
    JobPtr job;
  };

  Algorithm any_algorithm() { return static_cast<Algorithm>(dice_.between(0, 6)); }
  RulePtr& any_rule() { return rules_[static_cast<std::size_t>(dice_.between(0, std::ssize(rules_) - 1))]; }

  RulePtr new_rule(Algorithm algorithm, const std::string& name) {
    RulePtr rule = random_rule(dice_, algorithm);
    rule->name = name;
    rule->settles = algorithm != Algorithm::in_flight && dice_.one_in(2);
    rule->shadow = dice_.one_in(10);
    if (dice_.one_in(4)) rule->ban = std::chrono::seconds(dice_.between(1, 30));
    return every_rule_.emplace_back(rule);
  }

  void change_a_rule() {
    RulePtr& rule = any_rule();
    const Algorithm other = any_algorithm();
    // A fixed window that has expired is gone in the table, but this Redis would keep it for a sliding one.
    const bool comparable =
        other != Algorithm::sliding_window && rule->algorithm != Algorithm::sliding_window;
    rule = new_rule(comparable && dice_.one_in(3) ? other : rule->algorithm, rule->name);
  }

  Charge charge_for(const RulePtr& rule) {
    const std::int64_t most = rule->capacity();
    const std::int64_t cost = most < 20 && !dice_.one_in(4) ? 1 : dice_.between(0, most);
    return {.rule = rule.get(), .client = limit::client(dice_.one_in(4) ? 1 : 2), .cost = cost};
  }

  void request() {
    Ticket ticket;
    for (const RulePtr& rule : rules_) {
      if (ticket.charges.empty() || !dice_.one_in(3)) ticket.charges.push_back(charge_for(rule));
    }
    for (std::int64_t times = dice_.one_in(4) ? dice_.between(2, 6) : 1; times > 0; --times) {
      for (Charge& charge : ticket.charges) charge.receipt.lease = ++leases_;
      asked_.push_back({ticket, ticket, jobs_.emplace_back(admit_job(ticket))});
      table_.admit(asked_.back().local, now_);
    }
  }

  void settle() {
    const auto place = running_.begin() + dice_.between(0, std::ssize(running_) - 1);
    const Charge local = place->first;
    const Charge remote = place->second;
    running_.erase(place);
    const std::int64_t final_cost = dice_.one_in(2) ? 0 : dice_.between(0, 3 * local.cost + 1);
    table_.settle(local, final_cost, now_);
    for_each_shape(remote, [&](Shape shape) {
      jobs_.push_back(single_job(Op::settle, 0, settlement_of(remote, shape, final_cost)));
    });
    ++seen_.settled;
  }

  void reset() {
    now_ += 1us;  // The charges before a reset are told from those after it by their time.
    const Charge charge = charge_for(any_rule());
    table_.reset(charge);
    for_each_shape(charge,
                   [&](Shape shape) { jobs_.push_back(single_job(Op::reset, 0, item_of(charge, shape))); });
  }

  void compare(Asked& asked) {
    ASSERT_EQ(asked.job->status, Job::Status::done);
    judge_all(asked.remote, *asked.job);
    const bool admitted = asked.local.outcome == Outcome::admitted;
    ++(admitted ? seen_.admitted : seen_.refused);
    seen_.merged += asked.job->run > 1 ? 1 : 0;

    for (std::size_t i = 0; i < asked.local.charges.size(); ++i) {
      const Charge& local = asked.local.charges[i];
      const Charge& remote = asked.remote.charges[i];
      ASSERT_EQ(figures(remote.verdict), figures(local.verdict))
          << "algorithm " << static_cast<int>(local.rule->algorithm) << ", cost " << local.cost;
      seen_.banned += local.verdict.banned ? 1 : 0;
      if (admitted && local.verdict.allowed && needs_settling(local)) running_.emplace_back(local, remote);
    }
    ASSERT_EQ(asked.remote.outcome, asked.local.outcome);
    for (const Item& item : asked.job->items) {
      if (item.spent && jobs_.back() == asked.job) check_lifetime(item);
    }
  }

  /// Nothing here expires, so that a key lives long enough is checked apart.
  void check_lifetime(const Item& item) {
    if (item.amount == 0 || item.shape == Shape::slots || item.shape == Shape::ban) return;
    std::string key;
    append_key(key, redis_.settings.prefix, item.client, item.rule->name, item.shape);
    const Time expires{std::chrono::milliseconds(redis_.call({"PEXPIRETIME", key}).integer)};
    const Time fresh = std::visit([&](const auto& held) { return held.fresh_at(*item.rule); }, item.state);
    ASSERT_GE(expires, fresh);
    const auto* bucket = std::get_if<limit::Bucket>(&item.state);
    ASSERT_LE(expires, fresh + 2s + (bucket != nullptr ? (fresh - bucket->at) / 2 : 0s));
  }

  TestRedis& redis_;
  Dice dice_;
  Seen& seen_;
  limit::Table table_{1000};
  Time now_ = limit::origin;
  std::vector<RulePtr> rules_;
  std::vector<RulePtr> every_rule_;
  std::vector<JobPtr> jobs_;
  std::deque<Asked> asked_;
  std::vector<std::pair<Charge, Charge>> running_;
  std::uint64_t leases_ = 0;
};

class Differential : public testing::TestWithParam<int> {};

TEST_P(Differential, RedisAndTheTableGiveTheSameVerdicts) {
  net::Loop loop;
  TestRedis redis(loop);
  redis.settings.lease = std::chrono::days(3000);  // The table's slots never lapse.
  const char* asked_for = std::getenv("PENSTOCK_SEEDS");
  const int seeds = asked_for != nullptr ? std::stoi(asked_for) : 40;
  Seen seen;
  for (int seed = 0; seed < seeds; ++seed) {
    Scenario scenario(redis, static_cast<Algorithm>(GetParam()), seed * 7 + GetParam(), seen);
    for (int step = 0; step < 60; ++step) {
      ASSERT_NO_FATAL_FAILURE(scenario.step()) << "seed " << seed << ", step " << step;
    }
  }
  EXPECT_GT(std::min({seen.admitted, seen.refused, seen.banned, seen.settled}), 100);
  EXPECT_GT(seen.merged, 0);
}

INSTANTIATE_TEST_SUITE_P(EachAlgorithm, Differential, testing::Range(0, 7));

}  // namespace
}  // namespace penstock::store
