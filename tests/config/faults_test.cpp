#include "subject.hpp"

namespace penstock::config {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

std::vector<std::string> faults_in(std::string_view yaml) {
  return faults_of([&] { parse_with_upstream(yaml); });
}

struct Case {
  std::string yaml;  ///< `^` marks where the one fault must point.
  const char* words;
};

void expect_faults(const std::vector<Case>& cases, const std::string& before = "",
                   const std::string& after = "") {
  for (const Case& c : cases) {
    std::string yaml = before + c.yaml + after;
    const auto mark = yaml.find('^');
    std::string place = "f.yaml:";
    if (mark != std::string::npos) {
      place += std::to_string(std::ranges::count(yaml.substr(0, mark), '\n') + 1) + ':' +
               std::to_string(mark - yaml.rfind('\n', mark)) + ": ";
      yaml.erase(mark, 1);
    }
    EXPECT_THAT(faults_in(yaml), ElementsAre(AllOf(StartsWith(place), HasSubstr(c.words), HasSubstr("; "))))
        << yaml.substr(0, 300);
  }
}

TEST(Faults, OfYaml) {
  expect_faults({
      {"threads: 1\n^threads: 2", "duplicate key \"threads\", first on line 1"},
      {"log: &a {level: info}\nadmin: {^<<: *a}", "merge keys"},
      {"routes: &x [^*x]", "inside its own anchor"},
      {"threads: 1\n---\n^max_keys: 2", "second document"},
      {"  threads: 1\n^max_keys: 2", "second document"},
      {",", "stray comma"},
      {"threads: 1\nclient_ip_header: ^\"X-Real-IP\nmax_keys: 1\n", "never closed"},
      {"log:\n\tlevel: info", "spaces, not tabs"},
      {"admin: {token: ${TOKEN}}", "quote the value"},
      {"trusted_proxies: [${LB}]", "quote the value"},
      {"routes:\n- {match: /a/{id}}", "quote the value"},
      {"routes:\n- match: *.example.com/", "quote the value"},
      {"routes:\n- {match: ^POST,PUT,DELETE /*}", "quote the value"},
      {"limits: {a: {quota: ^1,000,000/day}}\nalways: a", "quote the value"},
      {"admin:\n  token: ^!secret", "quote the value"},
      {"log: {^level:info}", "no space follows the colon"},
      {"^threads:\nmax_keys: 1", "has no value"},
      {"log: {level: info, ^access}", "has no value"},
      {"admin: {token: ^\"a\\r\\nb\"}", "line break"},
      {"admin: {token: ^\"\xff\"}", "not UTF-8"},
      {std::string("a\0b", 3), "NUL"},
      {"^- a", "must be a map"},
      {"admin: {token: ^\"${PENSTOCK_TEST_UNSET}\"}", "PENSTOCK_TEST_UNSET is not set"},
      {"threads: ^${A B}", "starts no variable"},
  });
}

TEST(Faults, OfSettings) {
  expect_faults({
      {"^thraeds: 2", "did you mean \"threads\"?"},
      {"log: {^colour: red}", "write one of level, access"},
      {"threads: ^0x10", "whole number from 1 to 1024"},
      {"listen: ^example.com:80", "not an IP address"},
      {"listen: ^0.0.0.0:65536", "not an IP address"},
      {"listen: [':1', ^':1']", "listed twice"},
      {"listen: {address: ':1', proxy_protocol: ^yes}", "false, true"},
      {"listen: {address: ':1', ^proxy_protocol: true}", "trusted_proxies"},
      {"listen: {address: ':1', tls: {cert: ^none.pem, key: /dev/null}}", "none.pem is not a file"},
      {"admin: {listen: ^0.0.0.0:8080}", "its own port"},
      {"admin: {token: ^''}", "is empty"},
      {"trusted_proxies: [^10.0.0.0/33]", "not an address"},
      {"client_ip_header: ^'X-Real-IP:'", "not a header's name"},
      {"headers: [^ietf-07]", "ietf-06"},
      {"cors: {origins: [^app.example.com]}", "not an origin"},
      {"cors: {origins: ['*'], ^credentials: true}", "list the origins"},
      {"timeouts: {idle: ^30}", "with its unit"},
      {"max_body: ^2GiB", "up to 1GiB"},
      {"log: {access: ^true}", "off, stdout"},
      {"refusal: {status: ^200}", "400 to 599"},
      {"store: ^redis://a", "must be a map"},
      {"store: {redis: ^'http://a'}", "not a Redis URL"},
      {"store: {redis: a, ^cluster: [b]}", "exclude each other"},
      {"store: {cluster: [^'redis://a/1']}", "no databases"},
      {"store: {^sentinel: {name: m}}", "lacks addresses"},
      {"store: {redis: a, ^tls: {verify: false}}", "rediss://"},
      {"store: {tls: {ca: ^/dev/null}}", "holds no certificate"},
      {"store: {prefix: ^'{a}'}", "a brace"},
      {"upstreams: {a: ^'a:3000'}", "http://HOST"},
      {"upstreams: {a: ^'http://a/v1'}", "no path"},
      {"upstreams: {a: {servers: ^[]}}", "names nothing"},
      {"upstreams: {a: {servers: 'http://a', host: ^'a b'}}", "not a host"},
  });
  EXPECT_THAT(faults_of([] { parse("", "f.yaml"); }),
              ElementsAre(StartsWith("f.yaml:1:1: there is no upstream")));
  EXPECT_THAT(faults_of([] { load("/"); }), ElementsAre(HasSubstr("Is a directory")));
}

TEST(Faults, OfLimits) {
  expect_faults(
      {
          {"^a: {by: ip}", "needs one of rate, quota, in_flight"},
          {"a: ^100/min", "must be a map"},
          {"a: {rate: 1/s, ^quota: 1/day}", "exclude each other"},
          {"a: {rate: ^100}", "not N/PERIOD"},
          {"a: {rate: ^1/month}", "quota:"},
          {"a: {rate: 1/s, burst: ^0}", "whole number"},
          {"a: {rate: 1/s, algorithm: ^sliding-log}", "did you mean \"sliding_log\"?"},
          {"a: {rate: 1/s, algorithm: fixed_window, ^burst: 2}", "no effect"},
          {"a: {rate: 1/s, ^queue: 2}", "leaky_bucket"},
          {"a: {rate: 1/s, ^timezone: UTC}", "a quota"},
          {"a: {rate: ^1000001/h, algorithm: sliding_log}", "at most 1000000"},
          {"a: {quota: 1/day, timezone: ^Mars/Olympus}", "no time zone"},
          {"a: {in_flight: 1, ^count: [401]}", "no effect"},
          {"a: {rate: 1/s, count: [^6xx]}", "not a status"},
          {"a: {rate: 1/s, ^charge: {header: X-Cost}}", "lacks reserve"},
          {"a: {rate: 1/s, charge: {json: ^a..b, reserve: 1}}", "not a path"},
          {"a: {rate: 1/s, charge: {json: a, reserve: ^2}}", "can never fit"},
          {"a: {rate: 1/s, by: ^address}", "not a part"},
          {"a: {rate: 1/s, by: ^api_key}", "add identity"},
          {"a: {rate: 1/s, by: [ip, ^jwt.org]}", "add identity"},
          {"a: {rate: 1/s, by: ^path.id}", "no route's path has {id}"},
          {"a: {rate: 1/s, plans: {^por: unlimited}}", "no plan is named"},
          {"a: {rate: 1/s, plans: {^pro: {burst: 5}}}", "lacks rate"},
          {"a: {rate: 1/s, plans: {pro: ^5/s}}", "{rate: ...} or unlimited"},
          {"a: {rate: 1/s}, ^b: {rate: 1/s}", "nothing uses the limit \"b\""},
      },
      "plans: [free, pro]\nalways: [a]\nlimits: {", "}");
  expect_faults({{"limits: {^a b: {rate: 1/s}}\nalways: [a b]", "will not do as a name"},
                 {"limits: {a: {rate: 1/s}, ^A: {rate: 1/s}}\nalways: [a, A]", "letter case"}});
}

TEST(Faults, OfIdentitiesAndConsumers) {
  expect_faults({
      {"identity: {^api_key: {header: K}}", "lacks unlisted"},
      {"identity: {^api_key: {unlisted: reject}}", "where keys are sent"},
      {"identity: {^user: {header: U}}", "lacks from"},
      {"identity: {user: {^jwt: {claim: sub}}}", "needs one of secret"},
      {"identity: {user: {jwt: {public_key: ^/dev/null}}}", "the file is empty"},
      {"identity: {user: {jwt: {jwks_url: ^example.com}}}", "not a URL"},
      {"plans: [a, ^a]", "listed twice"},
      {"plans: ^{a: {}}", "a list of names"},
      {"anonymous_plan: ^guest", "no plan is named"},
      {"consumers: {a: {plan: ^gold}}", "no plan is named"},
      {"consumers: {a: {^api_keys: [k]}}", "add identity"},
      {"consumers: {a: {limits: {^b: unlimited}}}", "no limit is named"},
      {"consumers: {a: {ips: ['::1']}, b: {ips: ^['::1']}}", "also belongs to the consumer \"a\""},
  });
}

TEST(Faults, OfRoutes) {
  expect_faults(
      {
          {"^{limits: [a]}", "lacks match"},
          {"{match: ^PSOT /a}", "not an HTTP method"},
          {"{match: /a, limits: [^b]}", "no limit is named"},
          {"{match: /a, limits: [a], skip: ^[a]}", "both applied and skipped"},
          {"{match: /a, upstream: ^apo}", "did you mean \"api\"?"},
          {"{match: /a/*}, {match: ^GET /A/b/}", "can never match, as \"/a/*\" on line 5"},
          {"{match: '/{x}'}, {match: ^h.example/b}", "can never match"},
          {"{match: GET /a}, {match: ^HEAD /a}", "can never match"},
          {"{match: GET /a}, {match: PUT /a}, {match: ^'GET,PUT /a'}", "can never match"},
          {"{match: /a, when: {query.q: present}}, {match: ^/a, when: {query.q: x}}", "can never match"},
          {"{match: /a, when: {^path.id: x}}", "can never match"},
          {"{match: /a, when: {consumer: ^nobody}}", "no consumer"},
          {"{match: /a, cost: ^6}", "a cost of 6 can never fit \"a\", which allows 5"},
          {"{match: /*, limits: [small], continue: true}, {match: /a, cost: ^3}", "can never fit \"small\""},
          {"{match: /*, cost: ^3, continue: true}", "can never fit \"small\""},
          {"{match: /a, cost: {^small: 1}}", "does not apply"},
      },
      "upstreams: {api: 'http://a'}\nlimits: {a: {rate: 5/s}, small: {rate: 2/s}}\nalways: [a]\nroutes:\n  [",
      ", {match: /z/z/z, limits: [small]}]");
  expect_faults(
      {{"plans: [p]\nlimits: {a: {rate: 5/s, plans: {p: ^{rate: 2/s}}}}\nroutes: [{match: /a, limits: [a], "
        "cost: 3}]",
        "can never fit"}});
}

TEST(Faults, SpareRoutesThatCanMatchAndCostsThatFit) {
  EXPECT_THAT(faults_in(R"(
limits: {a: {rate: 1/s}, b: {rate: 9/s}}
always: [a]
routes:
  - {match: /*, continue: true}
  - {match: /a/b, when: {query.q: x}}
  - {match: /a/b, when: {query.q: [x, y]}}
  - {match: HEAD /a/b}
  - {match: GET /a/b}
  - {match: h.example/a/b}
  - {match: /a/id}
  - {match: "/a/{id}"}
  - {match: /a/*, skip: [a], limits: [b], cost: 9}
)"),
              ElementsAre());
}

TEST(Faults, OfDecisionMode) {
  expect_faults({{"{^in_flight: 1}", "needs the response"},
                 {"{rate: 1/s, ^count: [401]}", "needs the response"},
                 {"{rate: 1/s, ^charge: {header: C, reserve: 1}}", "needs the response"},
                 {"{rate: 1/s, ^by: body.name}", "needs the body"}},
                "mode: decide\nalways: [a]\nlimits:\n  a: ");
}

TEST(Faults, ComeAllAtOnceInTheOrderOfTheFile) {
  EXPECT_THAT(faults_in("\ufeffalways: [a, b]\r\nlimits:\r\n  a: {rate: fast}\r\nthreads: none\r\nlisten: "
                        "1\r\nlisten: 2\r\n"),
              ElementsAre(StartsWith("f.yaml:1:13:"), StartsWith("f.yaml:3:13:"), StartsWith("f.yaml:4:10:"),
                          StartsWith("f.yaml:6:1:")));
}

TEST(Faults, RepeatNoSecretAndNoControlCharacter) {
  const auto faults = faults_in(R"(
store: {redis: "redis://:hunter2/@a"}
admin: {token: a,hunter2}
identity: {api_key: {header: K, unlisted: reject}}
consumers: {a: {api_keys: [hunter2, "sha256:hunter2"]}, b: {api_keys: [hunter2]}}
"\e[31m": 1
)");
  EXPECT_EQ(faults.size(), 5U);
  EXPECT_THAT(faults, testing::Each(AllOf(Not(HasSubstr("hunter2")), Not(HasSubstr("\x1b")))));
}

/// `pattern` once for each number, which stands in place of its `#`.
std::string numbered(std::string_view pattern, std::size_t count) {
  std::string out;
  const auto mark = pattern.find('#');
  for (std::size_t number = 0; number < count; ++number)
    out.append(pattern.substr(0, mark)).append(std::to_string(number)).append(pattern.substr(mark + 1));
  return out;
}

TEST(Bounds, HoldJustBelowAndRefuseFarAbove) {
  const auto routes = [](std::size_t count) { return "routes:\n" + numbered("- match: /#\n", count); };
  const auto limits = [](std::size_t count) {
    return "limits:\n" + numbered("  l#: {rate: 1/s}\n", count) + "always:\n" +
           numbered("- l#\n", std::min<std::size_t>(count, 1000));
  };
  const auto plans = [](std::size_t count) { return "plans:\n" + numbered("- p#\n", count); };
  for (const std::string& yaml : {routes(10'000), limits(1000), plans(1000)})
    EXPECT_THAT(faults_in(yaml), ElementsAre());
  EXPECT_THAT(faults_in("a: " + repeated("[", 31) + repeated("]", 31)),
              ElementsAre(HasSubstr("unknown key")));

  std::string laughs = "a0: &a0 " + repeated("x", 10'000) + '\n';
  for (int level = 1; level < 30; ++level) {
    laughs += 'a' + std::to_string(level) + ": &a" + std::to_string(level) + " [" +
              repeated("*a" + std::to_string(level - 1) + ", ", 9) + "]\n";
  }
  expect_faults({{routes(20'000), "at most 10000"},
                 {limits(10'000), "at most 1000"},
                 {plans(10'000), "at most 1000"},
                 {"a: " + repeated("[", 32) + repeated("]", 32), "at most 32 levels"},
                 {"a: " + repeated("[", 100'000), "at most 32 levels"},
                 {laughs, "aliases"}});
  EXPECT_THAT(faults_of([] { load("/dev/zero"); }), ElementsAre(HasSubstr("under 64 MiB")));
  EXPECT_LT(faults_in("threads: " + repeated("9", 1'000'000)).at(0).size(), 700U);
}

}  // namespace
}  // namespace penstock::config
