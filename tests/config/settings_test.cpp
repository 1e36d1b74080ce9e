#include "penstock/config/units.hpp"
#include "subject.hpp"

namespace penstock::config {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

TEST(Rate, ReadsAsPeopleWriteIt) {
  const std::pair<const char*, Rate> cases[] = {
      {"10/s", {10, 1s}},
      {"10/second", {10, 1s}},
      {"10r/s", {10, 1s}},
      {" 10 R / S ", {10, 1s}},
      {"10rps", {10, 1s}},
      {"30r/m", {30, 1min}},
      {"30/M", {30, 1min}},
      {"100 per minute", {100, 1min}},
      {"100 Requests Per 2 Hours", {100, 2h}},
      {"5/15min", {5, 15min}},
      {"5\u00a0/\u00a015\u00a0mins", {5, 15min}},
      {"010/hr", {10, 1h}},
      {"1/1.5h", {1, 90min}},
      {"10,000/day", {10'000, 24h}},
      {"1_000_000/d", {1'000'000, 24h}},
      {"10 000 / d", {10'000, 24h}},
      {"1000000000000/366d", {limit::max_count, limit::max_period}}};
  for (const auto& [text, rate] : cases) {
    EXPECT_EQ(parse_rate(text), rate) << text;
    EXPECT_EQ(parse_rate(rate_text(rate)), rate) << text;
  }
}

TEST(Rate, IsNeverGuessed) {
  for (const char* text : {"",
                           "10",
                           "/s",
                           "10/",
                           "0/s",
                           "-1/s",
                           "0.5/s",
                           "1,5/s",
                           "0,500/s",
                           "1.000/day",
                           "10,00/s",
                           "1e3/s",
                           "10k/s",
                           "10/0s",
                           "10/ms",
                           "10/15",
                           "10/month",
                           "10/s/s",
                           "10/s extra",
                           "1000000000001/s",
                           "99999999999999999999/s",
                           "1/367d"}) {
    EXPECT_THROW(parse_rate(text), std::invalid_argument) << text;
  }
}

TEST(Units, QuotasDurationsAndSizes) {
  EXPECT_EQ(parse_quota("10,000 per Month"), (Quota{10'000, limit::Calendar::month}));
  EXPECT_EQ(parse_quota("5/1week"), (Quota{5, limit::Calendar::week}));
  for (const char* text : {"5/m", "5/h", "5/2days"})
    EXPECT_THROW(parse_quota(text), std::invalid_argument) << text;
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("1h 30m"), 90min);
  EXPECT_EQ(parse_duration("0"), 0s);
  for (const char* text : {"", "30", "s", "-1s", "1..5s", "367d"})
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  EXPECT_EQ(parse_size("1 MiB"), 1 << 20);
  EXPECT_EQ(parse_size("2kB"), 2000);
  EXPECT_EQ(parse_size("4096"), 4096);
  EXPECT_EQ(parse_size("1 parsec"), std::nullopt);
}

TEST(Settings, HaveSafeDefaults) {
  const Config config = parse("upstream: https://api.example.com/", "f.yaml");
  const Settings& settings = config.settings;
  EXPECT_THAT(settings.listeners, ElementsAre(Listener{.address = {"0.0.0.0", 8080}}));
  EXPECT_THAT(settings.upstreams.at(0).servers, ElementsAre(UpstreamServer{{"api.example.com", 443}, true}));
  EXPECT_TRUE(settings.upstreams[0].tls.verify);
  EXPECT_EQ(settings.store, Store{});
  EXPECT_FALSE(settings.admin.listen);
  EXPECT_GE(settings.threads, 1U);
  EXPECT_FALSE(config.policy->trusts(*Address::parse("127.0.0.1")));
}

TEST(Settings, AreAllRead) {
  const Config config = parse(R"(
listen: [":81", {address: "[::1]:82", proxy_protocol: true}, 83]
trusted_proxies: 10.0.0.0/8, ::1
threads: 3
max_keys: 10,000
max_body: 64KiB
headers: [ietf-06]
cors: {origins: ["HTTPS://App.example.com:443/"], credentials: true}
timeouts: {head: 1s, body: 2s, send: 3s, idle: 4s, tunnel: 5s, drain: 0}
log: {level: DEBUG, access: logs/access.log}
admin: {listen: 9090, token: t}
store: {redis: "rediss://us%65r:p%40ss@[::1]/2", prefix: "a:b", timeout: 1s, lease: 3s, on_failure: deny, tls: {server_name: r}}
upstream: api
upstreams:
  api: {servers: ["https://a_1:1", "http://b"], max_in_flight: 5, connect_timeout: 1s, timeout: 2s, host: "h:1", tls: {verify: false}}
limits:
  a: {rate: 5/s, algorithm: leaky_bucket}
  b: {quota: 1/week, timezone: Asia/Seoul, on_failure: allow, ban: 1h, shadow: true, headers: false, count: {except: [2xx, 304]}}
  c: {rate: 9/s, charge: {json: "$.a[0].b", reserve: 0}}
always: [a, b, c]
)",
                              "/etc/p/f.yaml");
  const Settings& settings = config.settings;
  EXPECT_THAT(settings.listeners, ElementsAre(Listener{{"0.0.0.0", 81}}, Listener{{"::1", 82}, {}, true},
                                              Listener{{"0.0.0.0", 83}}));
  EXPECT_TRUE(config.policy->trusts(*Address::parse("::1")));
  EXPECT_EQ(std::tuple(settings.threads, settings.max_keys, config.policy->max_body()),
            std::tuple(3U, 10'000U, 65'536U));
  EXPECT_TRUE(settings.headers.ietf_06 && !settings.headers.ietf && !settings.headers.x_ratelimit &&
              settings.cors.credentials);
  EXPECT_THAT(settings.cors.origins, ElementsAre("https://app.example.com"));
  const auto [head, body, send, idle, tunnel, drain] = settings.timeouts;
  EXPECT_THAT((std::array{head, body, send, idle, tunnel, drain}), ElementsAre(1s, 2s, 3s, 4s, 5s, 0s));
  EXPECT_EQ(settings.log.level + ' ' + settings.log.access, "debug /etc/p/logs/access.log");
  EXPECT_EQ(settings.admin.listen->text() + ' ' + settings.admin.token, "127.0.0.1:9090 t");
  EXPECT_EQ(settings.store, (Store{.kind = Store::Kind::redis,
                                   .servers = {{{"::1", 6379}, true, "user", "p@ss", 2}},
                                   .tls = {.server_name = "r"},
                                   .prefix = "a:b",
                                   .timeout = 1s,
                                   .lease = 3s,
                                   .on_failure = limit::OnFailure::deny}));
  EXPECT_THAT(settings.upstreams, ElementsAre(Upstream{"api",
                                                       {{{"a_1", 1}, true}, {{"b", 80}}},
                                                       5,
                                                       1s,
                                                       2s,
                                                       Upstream::Host::fixed,
                                                       "h:1",
                                                       {.verify = false}}));

  const auto limits = config.policy->limits();
  EXPECT_EQ(std::tuple(limits[0].rule->queue, limits[0].rule->max_delay, limits[0].rule->on_failure),
            std::tuple(5, 10s, limit::OnFailure::deny));
  const limit::Rule& weekly = *limits[1].rule;
  EXPECT_EQ(std::tuple(weekly.zone.name(), weekly.ban, weekly.on_failure),
            std::tuple("Asia/Seoul", 1h, limit::OnFailure::allow));
  EXPECT_TRUE(weekly.shadow && weekly.settles && !limits[1].headers);
  const auto& counted = *limits[1].terms.counted_statuses;
  EXPECT_TRUE(!counted[200] && !counted[299] && counted[300] && !counted[304] && counted[599]);
  EXPECT_THAT(limits[2].terms.figure->json_path, ElementsAre("a", "0", "b"));
}

TEST(Settings, NameSentinelsOrACluster) {
  const Store sentinel = parse_with_upstream(
                             "store: {sentinel: {name: m, addresses: [a, 'b:1'], user: u, password: p, db: "
                             "3, tls: true, sentinel_password: s}}")
                             .settings.store;
  EXPECT_EQ(sentinel, (Store{.kind = Store::Kind::sentinel,
                             .servers = {{{"a", 26379}, true, "", "s"}, {{"b", 1}, true, "", "s"}},
                             .sentinel_name = "m",
                             .primary = {{}, true, "u", "p", 3}}));
  const Store cluster =
      parse_with_upstream("store: {cluster: ['redis://:p@a', 'redis://p@b:1']}").settings.store;
  EXPECT_EQ(cluster, (Store{.kind = Store::Kind::cluster,
                            .servers = {{{"a", 6379}, false, "", "p"}, {{"b", 1}, false, "", "p"}}}));
}

TEST(Flags, OverrideTheFile) {
  const Config config = parse(R"(
upstream: ${PENSTOCK_TEST_UNSET}
store: {cluster: [a], prefix: p}
limits: {other: {rate: 1/s}, per-ip: {rate: 1/s, burst: 2}}
always: other
)",
                              "f.yaml",
                              {.upstream = "http://b",
                               .rate = "7/min",
                               .listen = ":1",
                               .redis = "redis://r",
                               .trusted_proxies = "::1,10.0.0.0/8",
                               .threads = "5",
                               .admin_listen = ":2",
                               .admin_token = "${kept}"});
  EXPECT_EQ(config.settings.upstreams.at(0).name, "http://b");
  EXPECT_EQ(config.settings.store,
            (Store{.kind = Store::Kind::redis, .servers = {{{"r", 6379}}}, .prefix = "p"}));
  EXPECT_EQ(config.settings.threads, 5U);
  EXPECT_EQ(config.settings.admin.token, "${kept}");
  EXPECT_TRUE(config.policy->trusts(*Address::parse("10.1.1.1")));
  EXPECT_EQ(config.policy->limits()[1].rule->burst, 7);
  EXPECT_THAT(faults_of([] { load("", {.upstream = "http://b", .rate = "7"}); }),
              ElementsAre(testing::StartsWith("--rate: \"7\" is not")));
}

TEST(Variables, AreValuesAndNeverYaml) {
  setenv("PENSTOCK_TEST_TOKEN", "a: [b, ${c}] # d\n", 1);
  const Config config = parse_with_upstream(R"(
admin: {token: "${PENSTOCK_TEST_TOKEN}/$${e}/$f"}
threads: ${PENSTOCK_TEST_UNSET:-4}
store: {redis: "${PENSTOCK_TEST_UNSET:-}"}  # ${PENSTOCK_TEST_UNSET}
)");
  EXPECT_EQ(config.settings.admin.token, "a: [b, ${c}] # d/${e}/$f");
  EXPECT_EQ(config.settings.threads, 4U);
  EXPECT_EQ(config.settings.store.kind, Store::Kind::memory);
}

TEST(File, ReadsTheSameHoweverItIsSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string_view("limits: {a: {rate: 5/s}}\r\nalways: [a]\r\n")) utf16 += {c, '\0'};
  const std::string files[] = {
      "\ufeff# 분당 요청 수\r\nlimits:\r\n  a:\r\n    rate: 5/s  # 초당\r\nalways:\r\n- a\r\n",
      "---\nlimits: {a: {rate: '5/s'}}\nalways: a\nroutes:\n...\n",
      "limits: {a: {rate: 5/s}}\nalways: [a]\n---\n",
      "limits: {a: &numbers {rate: 5/s}, b: *numbers}\nalways: [a, b]",
      "{\n\t\"limits\":{\"a\":{\"rate\":\"5\\/s\",\"shadow\":false}},\n\t\"always\":[\"a\"]\n}",
      utf16};
  for (const std::string& file : files)
    EXPECT_EQ(parse_with_upstream(file).policy->limits().back().rule->count, 5) << file;
}

TEST(DecisionMode, NeedsNoUpstream) {
  EXPECT_EQ(parse("mode: decide", "f.yaml").settings.mode, Mode::decide);
}

}  // namespace
}  // namespace penstock::config
