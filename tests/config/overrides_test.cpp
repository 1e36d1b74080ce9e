#include "subject.hpp"

namespace penstock::config {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Kind = Override::Kind;

class Overrides : public testing::Test {
 protected:
  std::vector<std::string> apply(const std::vector<Override>& changes) {
    std::vector<std::string> faults;
    subject.config = with_overrides(subject.config, changes, faults);
    return faults;
  }
  std::string_view owner(const char* key) { return subject.assess({"/", {{"Key", key}}}).consumer; }
  std::int64_t burst(const char* key) {
    return subject.assess({"/", {{"Key", key}}}).ticket.charges.at(0).rule->burst;
  }

  Subject subject{R"(
identity: {api_key: {header: Key, unlisted: by_ip}}
plans: [free, pro, staff]
consumers:
  acme: {plan: pro, api_keys: [k-1], ips: [192.0.2.0/24]}
  partner: {plan: pro, api_keys: [k-2], limits: {steady: {rate: 70/s}}}
  us: {plan: staff, api_keys: [k-3]}
limits:
  steady: {by: consumer, rate: 10/s, burst: 50, plans: {pro: {rate: 100/s}, staff: unlimited}}
  daily: {by: consumer, quota: 10/day, plans: {pro: {quota: 99/month}}}
always: [steady, daily]
routes: [{match: /export, cost: 5}]
)"};
};

TEST_F(Overrides, NumbersReplaceTheLimitsAsAWhole) {
  EXPECT_EQ(burst("none"), 50);
  EXPECT_EQ(burst("k-1"), 100);
  EXPECT_EQ(burst("k-2"), 70);
  EXPECT_EQ(subject.outcome({"/", {{"Key", "k-3"}}}), "daily");
  EXPECT_EQ(policy::find_counter(*subject.config.policy, {"steady", {"partner"}}).rule->burst, 70);
  EXPECT_EQ(policy::find_counter(*subject.config.policy, {"steady", {"us"}}).rule, nullptr);
}

TEST_F(Overrides, AConsumerHidesTheFilesUntilItIsWithdrawn) {
  const auto counter = subject.client({"/", {{"Key", "k-1"}}});
  const Config before = subject.config;
  EXPECT_THAT(apply({{Kind::consumer, "acme", R"({"api_keys": ["new"]})"}}), ElementsAre());
  EXPECT_EQ(owner("k-1"), "");
  EXPECT_EQ(subject.assess({.peer = "192.0.2.1"}).consumer, "");
  EXPECT_EQ(burst("new"), 50);
  EXPECT_EQ(subject.client({"/", {{"Key", "new"}}}), counter) << "a change of plan keeps what was used";
  EXPECT_THAT(*describe(before, Kind::consumer, "acme"), HasSubstr("pro"));

  apply({{Kind::consumer, "acme", std::nullopt}});
  EXPECT_EQ(owner("k-1"), "acme");
  EXPECT_EQ(owner("new"), "");
}

TEST_F(Overrides, AKeyMovesWithinOneBatch) {
  apply({{Kind::consumer, "z", R"({"api_keys": ["x"]})"}});
  EXPECT_THAT(apply({{Kind::consumer, "a", R"({"api_keys": ["x"]})"}, {Kind::consumer, "z", "{}"}}),
              ElementsAre());
  EXPECT_EQ(owner("x"), "a");
}

TEST_F(Overrides, APlanChangesOnlyTheLimitsThatItNames) {
  apply({{Kind::plan, "pro", R"({"limits": {"steady": {"rate": "200 per second", "burst": 300}}})"}});
  EXPECT_EQ(burst("k-1"), 300);
  EXPECT_EQ(burst("k-2"), 70);
  EXPECT_EQ(describe(subject.config, Kind::plan, "pro"),
            R"({"limits":{"steady":{"rate":"200/s","burst":300},"daily":{"quota":"99/month"}}})");
  apply({{Kind::plan, "pro", std::nullopt}});
  EXPECT_EQ(burst("k-1"), 100);
  EXPECT_EQ(describe(subject.config, Kind::plan, "gold"), std::nullopt);
}

TEST_F(Overrides, OneThatNoLongerSuitsIsLeftOut) {
  EXPECT_THAT(
      apply({{Kind::consumer, "acme", R"({"plan": "gone"})"}, {Kind::consumer, "b", R"({"api_keys": "b"})"}}),
      ElementsAre(HasSubstr("consumer \"acme\": plan: no plan is named \"gone\"")));
  EXPECT_EQ(owner("k-1"), "acme");
  EXPECT_EQ(owner("b"), "b");
}

TEST_F(Overrides, StoredJsonHoldsOnlyHashesAndReadsBackTheSame) {
  const std::string stored = canonical_json(
      subject.config,
      {Kind::consumer, "b",
       R"({"limits": {"daily": "unlimited"}, "ips": ["10.1.2.3/8", "::1"], "api_keys": ["abc"], "plan": "pro"})"});
  EXPECT_EQ(
      stored,
      R"({"plan":"pro","api_keys":["sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"],)"
      R"("ips":["10.0.0.0/8","::1"],"limits":{"daily":"unlimited"}})");
  apply({{Kind::consumer, "b", stored}});
  EXPECT_EQ(owner("abc"), "b");
  EXPECT_EQ(describe(subject.config, Kind::consumer, "b"), stored);
}

TEST_F(Overrides, AreValidatedAsTheFileIs) {
  const std::pair<std::string, const char*> cases[] = {
      {"plan: pro", "not valid"},
      {"{} {}", "not valid"},
      {"[]", "not an object"},
      {"{\"a\":" + repeated("[", 100'000), "not valid"},
      {R"({"plna": "pro"})", "unknown key \"plna\""},
      {R"({"plan": "pro", "plan": "free"})", "duplicate key \"plan\""},
      {R"({"plan": "${HOME}"})", "plan: no plan is named \"${HOME}\""},
      {R"({"api_keys": ["k-1"]})", "api_keys: one of these api_keys also belongs to the consumer \"acme\""},
      {R"({"ips": ["nowhere"]})", "ips: \"nowhere\" is not"},
      {R"({"limits": {"steady": {"rate": "fast"}}})", "rate: \"fast\" is not"},
      {R"({"limits": {"steady": {"rate": "4/s"}}})", "steady: a cost of 5 can never fit"},
  };
  for (const auto& [json, fault] : cases) {
    const Override change{Kind::consumer, "b", json};
    EXPECT_THAT(faults_of([&] { canonical_json(subject.config, change); }), ElementsAre(HasSubstr(fault)))
        << fault;
  }
  EXPECT_THROW(canonical_json(subject.config, {Kind::plan, "gold", "{}"}), Error);
}

}  // namespace
}  // namespace penstock::config
