#include "penstock/telemetry/recorder.hpp"

#include <gmock/gmock.h>

#include "penstock/limit/table.hpp"
#include "telemetry/access_line.hpp"
#include "telemetry/decision.hpp"
#include "telemetry/ranking.hpp"

namespace penstock::telemetry {
namespace {

using namespace std::chrono_literals;
using Snapshot = std::shared_ptr<const config::Config>;
using testing::HasSubstr;

Snapshot with_limits(const std::string& limits,
                     const std::string& more = "admin: {listen: '127.0.0.1:9090'}") {
  return std::make_shared<const config::Config>(config::parse(
      "upstream: http://api\nlimits: {" + limits + "}\nroutes: [{match: /a, limits: [few, many]}]\n" + more,
      "test"));
}

/// Decides requests as the proxy does, and reports them.
class Traffic {
 public:
  Report send(const config::Config& config, std::string_view target, const char* address = "192.0.2.7") {
    request_ = {
        .method = "GET", .target = target, .host = "api.test", .peer = *Address::parse(address), .now = now};
    assessor_.assess(*config.policy, request_, assessment_);
    table_.admit(assessment_.ticket, now);
    const bool admitted = assessment_.ticket.outcome == limit::Outcome::admitted;
    return {.request = &request_,
            .assessment = &assessment_,
            .result = admitted ? Result::admitted : Result::refused,
            .status = admitted ? 200 : 429,
            .duration = 1'000'050us};
  }

  Time now{1'800'000'000s + 42us};

 private:
  policy::Request request_;
  policy::Assessment assessment_;
  policy::Assessor assessor_;
  limit::Table table_{1000};
};

TEST(Hub, AddsThreadsAndSnapshotsUpByName) {
  const Snapshot before = with_limits("few: {rate: 1/h}, many: {rate: 9/h}");
  const Snapshot after = with_limits("many: {rate: 9/h}, few: {rate: 1/h}");
  Hub hub;
  Recorder& one = hub.add_recorder();
  Recorder& other = hub.add_recorder();
  Traffic traffic;
  one.record(before, traffic.send(*before, "/a"));
  one.record(after, traffic.send(*after, "/a"));
  hub.collect();
  other.record(before, traffic.send(*before, "/a"));

  const Totals& totals = hub.collect();
  const auto counts = [&](const char* limit) { return totals.decisions.at(limit).begin()->second; };
  EXPECT_EQ(counts("few")[Decision::admitted], 1U);
  EXPECT_EQ(counts("few")[Decision::refused], 2U);
  EXPECT_EQ(counts("many")[Decision::admitted], 1U);
  EXPECT_EQ(counts("many")[Decision::refused], 0U);
  EXPECT_EQ(totals.statuses, (std::map<int, std::uint64_t>{{200, 1}, {429, 2}}));
  EXPECT_EQ(before.use_count(), 1) << "a collected snapshot is let go";

  const auto worst = hub.most_refused(5, false);
  ASSERT_EQ(worst.size(), 1U);
  EXPECT_EQ(std::tuple(worst[0].limit, worst[0].address.text(), worst[0].refusals),
            std::tuple("few", "192.0.2.7", 2U));
}

TEST(Hub, CountsNothingWithoutAnAdminListener) {
  const Snapshot config = with_limits("few: {rate: 1/h}, many: {rate: 9/h}", "");
  Hub hub;
  hub.add_recorder().record(config, Traffic().send(*config, "/a"));
  EXPECT_TRUE(hub.collect().requests.empty());
}

TEST(Histogram, BoundsAreInclusive) {
  Histogram histogram;
  for (const Micros span : {0us, 100us, 101us, Micros(1h)}) histogram.add(span);
  EXPECT_EQ(histogram.buckets[0], 2U);
  EXPECT_EQ(histogram.buckets[1], 1U);
  EXPECT_EQ(histogram.buckets.values.back(), 1U);
}

TEST(AccessLine, HasExactTimesAndNoQuery) {
  const Snapshot config = with_limits("few: {rate: 1/h}, many: {rate: 9/h}");
  Traffic traffic;
  AccessLineFormat format;
  std::string first;
  format.append(first, *config, traffic.send(*config, "/a?key=secret"));
  EXPECT_THAT(first,
              testing::StartsWith(R"({"time":"2027-01-15T08:00:00.000042Z","ip":"192.0.2.7","method":"GET",)"
                                  R"("host":"api.test","path":"/a","status":200,"duration":1.000050,)"));
  EXPECT_THAT(first, Not(HasSubstr("secret")));

  traffic.now += 61s;
  std::string second;
  format.append(second, *config, traffic.send(*config, "/a"));
  EXPECT_THAT(second, HasSubstr("T08:01:01.000042Z"));
  EXPECT_THAT(second, HasSubstr(R"("refused_by":["few"],"clients":{"few":")"));
  EXPECT_THAT(second, testing::EndsWith("\"retry_after\":3539,\"bytes\":0}\n"));
}

RefusedClient client(int number, std::uint64_t refusals) {
  RefusedClient refused{.limit = "few", .refusals = refusals};
  std::ranges::copy(std::to_string(number), refused.digest.bytes.begin());
  return refused;
}

TEST(Ranking, KeepsTheWorstThroughAFloodAndForgetsAfterFiveMinutes) {
  Ranking ranking;
  const Clock::time_point start;
  for (int second = 0; second < 100; ++second) {
    ranking.advance(start + 1s * second);
    ranking.add(client(0, 3));
    for (int i = 1; i <= 200; ++i) ranking.add(client(second * 200 + i, 1));
  }
  EXPECT_EQ(ranking.top(1, false).at(0).refusals, 300U);
  EXPECT_LE(ranking.top(SIZE_MAX, false).size(), 4 * 512U);
  EXPECT_TRUE(ranking.top(1, true).empty());
  ranking.advance(start + 400s);
  EXPECT_TRUE(ranking.top(1, false).empty());
}

}  // namespace
}  // namespace penstock::telemetry
