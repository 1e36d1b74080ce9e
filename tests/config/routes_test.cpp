#include "subject.hpp"

namespace penstock::config {
namespace {

constexpr auto site = R"(
upstreams: {search: "http://search"}
limits:
  all: {rate: 100/s}
  writes: {rate: 100/s}
  login: {rate: 100/s}
  slots: {in_flight: 2}
  tokens: {quota: 1000/day, charge: {header: X-Cost, reserve: 30}}
always: [all]
routes:
  - {match: GET /health, skip: [all], priority: critical}
  - {match: GET /robots.txt, skip: [all]}
  - {match: GET /robots, limits: [login]}
  - {match: GET /static/*, skip: [all]}
  - {match: "POST,PUT /*", limits: [writes], continue: true}
  - {match: POST /api/login, limits: [login], refusal: {status: 403}}
  - {match: POST /xmlrpc.php, limits: [login]}
  - {match: DELETE /account, limits: [login]}
  - {match: "POST /projects/{project}/export", limits: [slots, tokens], cost: 5}
  - {match: POST /embed, limits: [tokens], cost: {tokens: 7, writes: 0}}
  - {match: /search/*, upstream: search, priority: low}
  - {match: admin.example.com/*, limits: [login]}
)";

TEST(Routes, AddSkipAndCost) {
  Subject subject(site);
  const std::array<const char*, 3> cases[] = {
      {"GET", "/", "all"},
      {"GET", "/health", ""},
      {"HEAD", "/health", ""},
      {"POST", "/health", "all writes"},
      {"GET", "/static", ""},
      {"GET", "/static/a/b.min.js", ""},
      {"GET", "/robots.txt", ""},
      {"GET", "/api/login", "all"},
      {"POST", "/api/login/more", "all writes"},
      {"POST", "/api/logins", "all writes"},
      {"POST", "/projects/a/export", "all*5 writes*5 slots tokens*30"},
      {"POST", "/projects/a%2Fb/export", "all*5 writes*5 slots tokens*30"},
      {"POST", "/embed", "all writes*0 tokens*7"},
      {"OPTIONS", "*", "all"},
      {"BREW", "/health", "all"},
  };
  for (const auto& [method, target, limits] : cases) {
    EXPECT_EQ(subject.outcome({.target = target, .method = method}), limits) << method << ' ' << target;
  }
}

TEST(Routes, NoSpellingEscapesALimit) {
  Subject subject(site);
  for (const char* target : {"/api/login",          "/api//login",          "/api/./login",
                             "/api/%6Cogin",        "/api/login?x=1",       "/API/Login/",
                             "/api/login.json",     "/api/login.a.b",       "/api/login.",
                             "/api/login%2Ejson",   "/api/login;x",         "/api;x/login",
                             "/api/login.json;x",   "/api/login%20",        "/api%2Flogin",
                             "/api\\login",         "/static/../api/login", "/static/%2e%2e/api/login.json",
                             "/api/x//../../login", "/index.php/api/login", "/index.php/api/login.json",
                             "//xmlrpc.php",        "/xmlrpc.php/x/y.css"}) {
    EXPECT_EQ(subject.outcome({.target = target, .method = "POST"}), "all writes login") << target;
  }
  EXPECT_EQ(subject.outcome({.target = "/api/login", .method = "post"}), "all writes login");
}

TEST(Routes, ASkipNeedsEveryReading) {
  Subject subject(site);
  for (const char* target :
       {"/HEALTH", "//health/", "/%68ealth", "/health?x", "/static/a/../b", "/static/a;b"}) {
    EXPECT_EQ(subject.outcome({target}), "") << target;
  }
  for (const char* target : {"/health.json", "/health;x", "/health%20", "/x/../health", "/static/../x",
                             "/static%2Fx", "/index.php/health"}) {
    EXPECT_EQ(subject.outcome({target}), "all") << target;
    EXPECT_EQ(subject.assess({target}).handling.priority, policy::Priority::normal) << target;
  }
  EXPECT_EQ(subject.outcome({"/static/..%2Fx"}), "400");
}

TEST(Routes, AnOverriddenMethodGetsTheLimitsOfBoth) {
  Subject subject(site);
  EXPECT_EQ(subject.outcome({"/account", {{"X-HTTP-Method-Override", "delete"}}, "POST"}),
            "all writes login");
  EXPECT_EQ(subject.outcome({"/account", {{"X_Method_Override", "DELETE"}}}), "all login");
  EXPECT_EQ(subject.outcome({"/account?%5Fmethod=DELETE"}), "all login");
  EXPECT_EQ(subject.outcome({"/health", {{"X-HTTP-Method", "GET"}}, "POST"}), "all writes");
  EXPECT_EQ(subject.outcome({"/account?_method=GET", {{"X-HTTP-Method", "DELETE"}}}), "400");
}

TEST(Routes, NoSpellingOfAHostEscapes) {
  Subject subject(site);
  for (const char* host :
       {"admin.example.com", "ADMIN.example.com:8080", "admin.example.com.", "admin.example.com.:80"}) {
    EXPECT_EQ(subject.outcome({.host = host}), "all login") << host;
  }
  for (const char* host : {"", "admin.example.com.evil.test", "x.admin.example.com"})
    EXPECT_EQ(subject.outcome({.host = host}), "all") << host;
}

TEST(Routes, ChooseTheHandling) {
  Subject subject(site);
  const auto upstream = [&](const char* target) {
    return subject.config.settings.upstreams.at(*subject.assess({target}).handling.upstream).name;
  };
  EXPECT_EQ(upstream("/"), "http://backend");
  EXPECT_EQ(upstream("/Search/x"), "search");
  EXPECT_EQ(upstream("/search/../x"), "http://backend");
  EXPECT_EQ(subject.assess({"/search/../x"}).handling.priority, policy::Priority::low);
  EXPECT_EQ(subject.assess({"/health"}).handling.priority, policy::Priority::critical);

  const auto& login = subject.assess({.target = "/api/login.json", .method = "POST"});
  EXPECT_EQ(login.route->label, "POST /api/login");
  EXPECT_EQ(login.handling.refusal->status, 403);
  EXPECT_EQ(subject.assess({}).route,
            &subject.config.policy->route(subject.config.policy->route_count() - 1));
}

TEST(Routes, TestTheirConditions) {
  Subject subject(R"(
identity: {api_key: {header: Key, unlisted: separate}}
consumers: {acme: {api_keys: [k]}}
limits: {a: {rate: 1/s}}
routes:
  - {match: /header, when: {header.X-Mode: [bulk, batch], query.all: present}, limits: [a]}
  - {match: /ip, when: {ip: [10.0.0.0/8, 192.0.2.7]}, limits: [a]}
  - {match: /consumer, when: {consumer: acme}, limits: [a]}
  - {match: /key, when: {api_key: other}, limits: [a]}
  - {match: "/path/{kind}", when: {path.kind: Big}, limits: [a]}
  - {match: /body, when: {body.model: XL, header.X-Mode: bulk}, limits: [a]}
  - {match: /tools, when: {body.tools: present}, limits: [a]}
)");
  const std::vector<Field> bulk{{"x-mode", "bulk"}, {"Content-Type", "application/json"}};
  EXPECT_EQ(subject.outcome({"/header?all=1", bulk}), "a");
  EXPECT_EQ(subject.outcome({"/header", bulk}), "");
  EXPECT_EQ(subject.outcome({"/header?all=1", {{"X-Mode", "one"}}}), "");
  EXPECT_EQ(subject.outcome({"/header?all=1", {{"X-Mode", "one"}, {"X-Mode", "bulk"}}}), "400");
  EXPECT_EQ(subject.outcome({.target = "/ip", .peer = "10.1.2.3"}), "a");
  EXPECT_EQ(subject.outcome({"/ip"}), "");
  EXPECT_EQ(subject.outcome({"/consumer", {{"Key", "k"}}}), "a");
  EXPECT_EQ(subject.outcome({"/consumer", {{"Key", "acme"}}}), "");
  EXPECT_EQ(subject.outcome({"/key", {{"Key", "other"}}}), "a");
  EXPECT_EQ(subject.outcome({"/key", {{"Key", "k"}}}), "");
  EXPECT_EQ(subject.outcome({"/path/BIG.json"}), "a");
  EXPECT_EQ(subject.outcome({"/path/small"}), "");
  EXPECT_EQ(subject.outcome({"/body"}), "") << "the header decides, so the body is not read";
  EXPECT_EQ(subject.outcome({"/body", bulk}), "body");
  EXPECT_EQ(subject.outcome({"/body", bulk, "POST", R"({"Model": " xl"})"}), "a");
  EXPECT_EQ(subject.outcome({"/body", bulk, "POST", R"({"model": "s"})"}), "");
  EXPECT_EQ(subject.outcome({"/tools", bulk, "POST", R"({"tools": [1]})"}), "a");
  EXPECT_EQ(subject.outcome({"/tools", bulk, "POST", R"({"tools": null})"}), "");
}

}  // namespace
}  // namespace penstock::config
