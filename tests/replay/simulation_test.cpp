#include "penstock/replay/simulation.hpp"

#include "logs.hpp"

namespace penstock::replay {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Replay {
  Replay(const std::string& yaml, const Logs& logs) {
    const auto config = config::parse("upstream: http://127.0.0.1:3000\n" + yaml, "test.yaml");
    Simulation simulation(config);
    auto reading = logs.read_into(simulation);
    const auto keep = [&](std::string_view line) {
      decisions.emplace_back(trim(line, "\n"));
      marks += line.contains(R"("allowed":true)") ? '+' : '-';
    };
    report = std::move(simulation).run(std::move(reading), {.peaks = true, .on_decision = keep});
  }

  Report report;
  std::vector<std::string> decisions;
  std::string marks;  ///< A + for each request that was allowed, and a - for each other.
};

std::string always(std::string_view limit) {
  return fmt::format("limits: {{it: {{{}}}}}\nalways: [it]\n", limit);
}

std::string get(int count, double time, std::string_view more) {
  return requests(count, time, "192.0.2.1", "GET /", more);
}

const std::string by_key = "identity: {api_key: {header: X-Key, unlisted: separate}}\n";

TEST(Simulation, DecidesInTimeOrderAndTiesInFileOrder) {
  const Replay replay(always("rate: 1/10s"), {requests(1, 7.5) + requests(2, 0)});
  EXPECT_THAT(
      replay.decisions,
      ElementsAre(
          R"({"line":2,"allowed":true,"remaining":0,"retry_after":0,"delay":0})",
          R"({"line":3,"allowed":false,"remaining":0,"retry_after":10,"delay":0,"refused_by":["it"]})",
          R"({"line":1,"allowed":false,"remaining":0,"retry_after":3,"delay":0,"refused_by":["it"]})"));
}

TEST(Simulation, RotatedFilesMayComeInAnyOrder) {
  const std::string older = requests(1, 0) + requests(1, 60, "192.0.2.2");
  const std::string newer = requests(1, 60, "192.0.2.3") + requests(1, 120);
  const std::string yaml = always("by: global, rate: 1/min");
  const Replay backwards(yaml, {newer, older});
  EXPECT_EQ(to_json(backwards.report), to_json(Replay(yaml, {older + newer}).report));
  EXPECT_EQ(backwards.report.most_refused.at(0).name, "192.0.2.3");
}

TEST(Simulation, ReportsByLimitRouteAndClient) {
  const Report report =
      Replay(R"(
limits: {all: {rate: 4/h}, login: {rate: 1/h}, trial: {rate: 2/h, shadow: true}}
always: [all, trial]
routes: [{match: POST /login, limits: [login]}])",
             {requests(3, 0, "192.0.2.1", "POST //Login") + requests(3, 5, "2001:db8::1") +
              requests(2, 9, "2001:db8::2") + requests(1, 9, "192.0.2.2", "GET /a%2F..%2Flogin")})
          .report;
  EXPECT_EQ(
      std::tuple(report.requests, report.allowed, report.refused, report.rejected, report.shadow_refused),
      std::tuple(9U, 5U, 3U, 1U, 2U));
  const auto limit = [&](int at) {
    return std::pair(report.limits.at(at).requests, report.limits.at(at).refused);
  };
  EXPECT_EQ(limit(0), std::pair(8UL, 1UL));
  EXPECT_EQ(limit(1), std::pair(3UL, 2UL));
  EXPECT_EQ(report.routes.at(0).match, "POST /login");
  EXPECT_EQ(report.routes.at(0).refused, 2U);
  EXPECT_EQ(report.most_refused.at(1).name, "2001:db8::/64");
  EXPECT_THAT(report.most_refused.at(1).limits, ElementsAre("all", "trial"));
  EXPECT_EQ(report.most_refused.at(1).refusals.last, Time(9s));
  EXPECT_EQ(report.timeline.slots.at(5).requests, 3U);
  EXPECT_EQ(report.timeline.slots.at(9).refused, 1U);
}

TEST(Simulation, ReportsDelays) {
  const Replay replay(always("algorithm: leaky_bucket, rate: 2/s, queue: 2"), {requests(4, 0)});
  EXPECT_EQ(replay.marks, "+++-");
  EXPECT_THAT(replay.decisions[1], HasSubstr(R"("delay":0.5)"));
  EXPECT_EQ(replay.report.delayed, 2U);
  EXPECT_EQ(replay.report.longest_delay, 1s);
}

TEST(Simulation, CountsAndBansByTheLoggedStatus) {
  const std::string good = R"(,"status":200)";
  const Replay replay(
      always("algorithm: sliding_log, rate: 2/min, count: [401], ban: 1h"),
      {get(3, 0, good) + get(3, 1, R"(,"status":401)") + get(1, 3600, good) + get(1, 3602, good)});
  EXPECT_EQ(replay.marks, "+++++--+");
  EXPECT_THAT(replay.report.limits[0].lacks, IsEmpty());
}

TEST(Simulation, HoldsASlotForTheLoggedDuration) {
  const Replay replay(always("in_flight: 1"),
                      {get(1, 0, R"(,"duration":2)") + get(1, 1.999999, "") +
                       get(1, 2, R"(,"duration":7200)") + get(1, 7201.9, "") + get(1, 7202, "")});
  EXPECT_EQ(replay.marks, "+-+-+");
}

TEST(Simulation, CountsByLoggedHeaders) {
  const Replay replay(
      by_key + always("by: api_key, rate: 1/h"),
      {get(2, 0, R"(,"headers":{"x-key":"a"})") + get(1, 0, R"(,"headers":{"X-Key":"b"})") + get(2, 0, "")});
  EXPECT_EQ(replay.marks, "+-++-");
  EXPECT_THAT(replay.report.limits[0].lacks, IsEmpty());
}

TEST(Simulation, TakesClientsAndPlansFromPenstocksOwnLog) {
  const std::string yaml = by_key + R"(
plans: [free, pro]
consumers: {acme: {api_keys: [k], limits: {added: {rate: 3/h}}}}
limits:
  logged: {by: api_key, rate: 100/h}
  added: {by: api_key, rate: 1/h, plans: {pro: {rate: 2/h}}}
always: [logged, added])";
  const auto client = [](char key, std::string_view more) {
    return fmt::format(R"(,"clients":{{"logged":"{}AAAAAAAAAAAAAAAAAAAAA"}},{})", key, more);
  };
  const Replay replay(
      yaml, {get(2, 0, client('a', R"("plan":"free")")) + get(3, 0, client('b', R"("plan":"pro")")) +
             get(1, 0, client('c', R"("result":"shed")")) +
             get(4, 0, client('c', R"("plan":"free","consumer":"acme")"))});
  EXPECT_EQ(replay.marks, "+-++--+++-");
  EXPECT_EQ(replay.report.rejected, 1U);
  EXPECT_THAT(replay.report.limits[1].lacks, IsEmpty());
}

TEST(Simulation, SaysWhatTheLogLacks) {
  const std::pair<std::string, const char*> cases[] = {
      {by_key + always("by: api_key, rate: 1/s"), "no api_key for 2 requests"},
      {by_key + always("by: consumer, rate: 1/s"), "no consumer"},
      {by_key + "plans: [free, pro]\n" + always("rate: 1/s, plans: {pro: unlimited}"), "no plan"},
      {always("by: body.username, rate: 1/s"), "no body.username"},
      {always("in_flight: 1"), "no duration"},
      {always("rate: 1/s, count: [401]"), "no status"},
      {always("rate: 9/s, charge: {header: X-Cost, reserve: 2}"), "no figure"},
      {"limits: {it: {rate: 1/s}}\nroutes: [{match: /, when: {cookie.a: present}, limits: [it]}]",
       "no cookie.a"},
      {"limits: {it: {rate: 1/s}}\nroutes: [{match: example.com/, limits: [it]}]", "no host"},
  };
  for (const auto& [yaml, lack] : cases) {
    const Replay replay(yaml, {requests(2, 0)});
    EXPECT_THAT(replay.report.limits[0].lacks, ElementsAre(HasSubstr(lack)));
    EXPECT_THAT(to_text(replay.report), HasSubstr(lack));
  }
  EXPECT_THAT(Replay(always("by: consumer, rate: 1/s"), {requests(2, 0)}).report.limits[0].lacks, IsEmpty());
}

TEST(Simulation, MeasuresPeaksOverTheLimitsOwnPeriod) {
  const std::string log = requests(4, 59) + requests(5, 60) + requests(2, 119) + requests(2, 0, "192.0.2.2");
  const std::pair<const char*, int> cases[] = {
      {"rate: 3/min", 9}, {"algorithm: fixed_window, rate: 3/min", 7}, {"quota: 3/day", 11}};
  for (const auto& [limit, highest] : cases) {
    const auto peaks = Replay(always(limit), {log}).report.limits[0].peaks;
    ASSERT_EQ(peaks.size(), 2U);
    EXPECT_EQ(std::tuple(peaks[0].demand, peaks[0].allowance, peaks[1].demand), std::tuple(highest, 3, 2))
        << limit;
  }
}

TEST(Simulation, ForgetsCountersOnlyWhereTheProxyWould) {
  std::string log;
  for (int client = 0; client < 3000; ++client)
    log += requests(1, 0, fmt::format("10.0.{}.{}", client / 256, client % 256));
  const std::string yaml = "max_keys: 1000\n" + always("rate: 5/h");
  EXPECT_THAT(Replay(yaml, {log}).report.notes, ElementsAre(HasSubstr("max_keys")));
  EXPECT_THAT(Replay(yaml + "store: {redis: 'redis://127.0.0.1'}", {log}).report.notes, IsEmpty());
}

}  // namespace
}  // namespace penstock::replay
