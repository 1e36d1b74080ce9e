#include <gmock/gmock.h>

#include "control/file_watch.hpp"
#include "control/overrides.hpp"
#include "control/restart.hpp"
#include "penstock/policy/consumers.hpp"
#include "scratch.hpp"

namespace penstock::control {
namespace {

using Kind = config::Override::Kind;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

config::Config parse(const std::string& more) {
  return config::parse(
      "upstream: http://api\nlimits: {few: {rate: 1/s, by: consumer}}\nalways: [few]\n"
      "identity: {user: {header: X-User, from: [10.0.0.0/8]}}\n" +
          more,
      "test");
}

TEST(FileWatch, ReportsAChangeOnceItHasStoodStill) {
  const Scratch scratch;
  scratch.write("file", "1");
  FileWatch watch;
  watch.watch({scratch / "file"});
  EXPECT_FALSE(watch.poll());
  scratch.write("file", "12");
  EXPECT_FALSE(watch.poll());
  scratch.write("file", "123");
  EXPECT_FALSE(watch.poll());
  EXPECT_TRUE(watch.poll());
  watch.accept();
  EXPECT_FALSE(watch.poll());
}

TEST(FileWatch, SeesAWriteBetweenAcceptingAndWatchingAgain) {
  const Scratch scratch;
  FileWatch watch;
  watch.watch({scratch / "file"});
  watch.accept();
  scratch.write("file", "new");
  watch.watch({scratch / "file", scratch / "other"});
  EXPECT_TRUE(watch.changed());
}

TEST(FixedSettings, AreNamedAndKept) {
  const config::Settings running = parse("threads: 1\n").settings;
  config::Settings next =
      parse(
          "threads: 2\nmax_keys: 5000\nlisten: 127.0.0.1:81\nstore: {redis: 'redis://r'}\n"
          "admin: {listen: '127.0.0.1:82', token: new}\n")
          .settings;
  EXPECT_THAT(keep_fixed_settings(running, next),
              ElementsAre("listen", "threads", "max_keys", "admin.listen", "store"));
  EXPECT_EQ(next.listeners, running.listeners);
  EXPECT_EQ(next.store, running.store);
  EXPECT_EQ(next.admin.token, "new");
}

TEST(FixedSettings, LeaveOrderCertificatesAndOnFailureFree) {
  config::Settings running;
  running.listeners = {{.address = {"::1", 1}}, {.address = {"::1", 2}}};
  config::Settings next = running;
  next.listeners = {{.address = {"::1", 2}, .certificates = {{"new.crt", "new.key"}}},
                    {.address = {"::1", 1}}};
  next.store.on_failure = limit::OnFailure::deny;
  EXPECT_THAT(keep_fixed_settings(running, next), ElementsAre());
  EXPECT_EQ(next.listeners.at(1).certificates.size(), 1U);
  EXPECT_EQ(next.store.on_failure, limit::OnFailure::deny);
}

config::Override consumer(std::string name, std::optional<std::string> json) {
  return {Kind::consumer, std::move(name), std::move(json)};
}

TEST(Overrides, AUserThatMovedFromTheFilesConsumerSurvivesAReload) {
  const config::Config file = parse("consumers: {a: {users: [u]}}\n");
  Overrides overrides;
  config::Config config = overrides.update(file, file, {consumer("a", R"({"users":["v"]})")});
  config = overrides.update(file, config, {consumer("b", R"({"users":["u"]})")});
  config = overrides.update(file, config, {consumer("a", R"({"users":["w"]})")});
  for (const config::Config& result : {config, overrides.lay_over(file)}) {
    EXPECT_THAT(config::describe(result, Kind::consumer, "a"), Optional(HasSubstr(R"("w")")));
    EXPECT_THAT(config::describe(result, Kind::consumer, "b"), Optional(HasSubstr(R"("u")")));
  }
}

TEST(Overrides, AClashEndsAlikeInEitherOrderAndHealsWhenTheWinnerIsErased) {
  const config::Config file = parse("");
  for (const auto& names : {std::array{"a", "b"}, std::array{"b", "a"}}) {
    Overrides overrides;
    config::Config config = file;
    for (const char* name : names)
      config = overrides.update(file, config, {consumer(name, R"({"users":["u"]})")});
    EXPECT_NE(config.policy->consumer_named("a"), nullptr);
    EXPECT_EQ(config.policy->consumer_named("b"), nullptr);
    config = overrides.update(file, config, {consumer("a", std::nullopt)});
    ASSERT_NE(config.policy->consumer_with_user("u"), nullptr);
    EXPECT_EQ(config.policy->consumer_with_user("u")->name, "b");
  }
}

TEST(Overrides, AnUpdateThatDoesNotSuitTheFileEndsAsAFreshStartWould) {
  const config::Config file = parse("");
  Overrides overrides;
  config::Config config = overrides.update(file, file, {consumer("a", R"({"users":["u"]})")});
  config = overrides.update(file, config, {consumer("a", R"({"plan":"gold"})")});
  EXPECT_EQ(config::describe(config, Kind::consumer, "a"), std::nullopt);
  EXPECT_EQ(config::describe(overrides.lay_over(file), Kind::consumer, "a"), std::nullopt);
}

}  // namespace
}  // namespace penstock::control
