#include "subject.hpp"

namespace penstock::config {
namespace {

Subject counting_by(const std::string& parts, const std::string& more = "") {
  return Subject("limits: {a: {rate: 1/s, by: " + parts + "}}\nalways: [a]\n" + more);
}

Ask json(std::string body) { return {"/", {{"Content-Type", "application/json"}}, "POST", std::move(body)}; }
Ask form(std::string body) {
  return {"/", {{"Content-Type", "application/x-www-form-urlencoded"}}, "POST", std::move(body)};
}

TEST(Address, CountsIpv6ByItsNetworkAndMappedIpv4AsIpv4) {
  Subject subject = counting_by("ip");
  const auto at = [&](const char* peer) { return subject.client({.peer = peer}); };
  EXPECT_EQ(at("2001:db8:0:1::1"), at("2001:db8:0:1:ffff::2"));
  EXPECT_NE(at("2001:db8:0:1::1"), at("2001:db8:0:2::1"));
  EXPECT_EQ(at("::ffff:192.0.2.7"), at("192.0.2.7"));
  EXPECT_NE(at("::ffff:192.0.2.7"), at("::ffff:192.0.2.8"));
}

TEST(Address, IsForwardedOnlyByTrustedPeers) {
  Subject subject = counting_by("ip", "trusted_proxies: [127.0.0.1]");
  const auto direct = subject.client({.peer = "192.0.2.7"});
  EXPECT_EQ(
      subject.client({.fields = {{"X-Forwarded-For", "198.51.100.1"}, {"X-Forwarded-For", "192.0.2.7:80"}},
                      .peer = "127.0.0.1"}),
      direct);
  EXPECT_EQ(subject.client({.fields = {{"X-Forwarded-For", "198.51.100.1"}}, .peer = "192.0.2.7"}), direct);
}

TEST(Part, ThatIsMissingOrEmptyCountsByAddress) {
  const auto address = counting_by("ip").client({});
  for (const char* part : {"header.K", "query.k", "cookie.k", "body.k", "route", "consumer"}) {
    Subject subject = counting_by(part);
    EXPECT_EQ(subject.client({.body = ""}), address) << part;
    EXPECT_EQ(subject.client({"/?k=", {{"K", ""}, {"Cookie", "k="}}, "GET", ""}), address) << part;
  }
  EXPECT_NE(counting_by("header.K").client({"/", {{"K", "203.0.113.1"}}}), address);
}

TEST(Part, CombinesWithoutRunningTogether) {
  Subject subject = counting_by("[query.a, query.b]");
  EXPECT_NE(subject.client({"/?a=x&b=yz"}), subject.client({"/?a=xy&b=z"}));
  EXPECT_EQ(subject.client({"/?a=x&b=y"}), subject.client({.target = "/?b=y&a=x", .peer = "192.0.2.7"}));
  Subject global = counting_by("global");
  EXPECT_EQ(global.client({}), global.client({.peer = "192.0.2.7"}));
}

TEST(Header, HasOneValue) {
  Subject subject = counting_by("header.X-Key");
  const auto plain = subject.client({"/", {{"X-Key", "a"}}});
  EXPECT_EQ(subject.client({"/", {{"x-key", "a"}, {"X_KEY", "a"}}}), plain);
  EXPECT_NE(subject.client({"/", {{"X-Key", "A"}}}), plain);
  EXPECT_EQ(subject.outcome({"/", {{"X-Key", "a"}, {"X-Key", "b"}}}), "400");
  EXPECT_EQ(subject.outcome({"/", {{"X-Key", ""}, {"X-Key", "b"}}}), "400");
  EXPECT_EQ(subject.outcome({"/", {{"X_Key", "a"}}}), "400");
  EXPECT_EQ(subject.outcome({"/", {{"Other", "a"}, {"Other", "b"}}}), "a");

  Subject by_credentials = counting_by("header.Authorization");
  EXPECT_EQ(by_credentials.client({"/", {{"Authorization", "Bearer k"}}}),
            by_credentials.client({"/", {{"Authorization", "BEARER  k"}}}));
}

TEST(Query, HasOneValue) {
  Subject subject = counting_by("query.api_key");
  const auto plain = subject.client({"/?api_key=a%20b"});
  for (const char* target : {"/?api_key=a+b", "/?x=1&%61pi_key=%61+b", "/?API_KEY=a+b", "/?api.key=a+b",
                             "/?api_key=a+b&api_key=a+b", "/?api_key=a+b&api_keys=c&y[]=1&y[]=2;z=1"}) {
    EXPECT_EQ(subject.client({target}), plain) << target;
  }
  for (const char* target : {"/?api_key=a&api_key=b", "/?api_key=a&Api_Key=b", "/?api_key[]=a",
                             "/?x=1;api_key=a", "/?api_key=a#1"}) {
    EXPECT_EQ(subject.outcome({target}), "400") << target;
  }
}

TEST(Cookie, HasOneValue) {
  Subject subject = counting_by("cookie.id");
  const auto plain = subject.client({"/", {{"Cookie", "id=a"}}});
  EXPECT_EQ(subject.client({"/", {{"Cookie", "sid=b"}, {"Cookie", "x=1;  id = \"%61\""}}}), plain);
  EXPECT_EQ(subject.outcome({"/", {{"Cookie", "id=a; id=b"}}}), "400");
}

TEST(Path, CountsByWhatTheRouteCaptures) {
  Subject subject = counting_by("path.id", "routes: [{match: '/items/{id}'}]");
  const auto plain = subject.client({"/items/7"});
  for (const char* target : {"/ITEMS/%37/", "/items/07", "/items/7.json", "/items/7;x"}) {
    EXPECT_EQ(subject.outcome({target}), "a") << target;
    EXPECT_EQ(subject.client({target}), plain) << target;
  }
  EXPECT_NE(subject.client({"/items/8"}), plain);
}

TEST(Body, FieldIsOneInEverySpelling) {
  Subject subject = counting_by("body.username");
  EXPECT_EQ(subject.outcome({}), "body");
  const auto alice = subject.client(json(R"({"username": "alice"})"));
  const Ask spellings[] = {
      json(R"({"username": " ALICE\n"})"),
      json(R"({"user\u006eame": "\u0061lice"})"),
      json(R"({"UserName": "alice"})"),
      json(R"({"u\u017Fername": "alice"})"),
      json(R"({"a": {"username": "bob"}, "b": [{"username": "eve"}], "username": "alice", "c": "username"})"),
      json("\ufeff{\"username\": \"alice\", \"username\": \"Alice\"}\n"),
      form("password=x&username=+%41lice"),
      form(R"({"username": "alice"})"),
      {"/",
       {{"content-type", "Application/vnd.api+JSON; charset=\"UTF-8\""}},
       "POST",
       R"({"username": "alice"})"},
      {"/?username=Alice", {}, "POST", ""},
  };
  for (const Ask& ask : spellings) EXPECT_EQ(subject.client(ask), alice) << *ask.body;
  EXPECT_NE(subject.client(json(R"({"username": "bob"})")), alice);
  EXPECT_EQ(subject.client(json(R"({"username": 1.0e1})")), subject.client(form("username=10")));
}

TEST(Body, FieldMayBeNested) {
  Subject subject = counting_by("body.user.email");
  const auto plain =
      subject.client(json(R"({"user": {"name": {"email": "x"}, "email": "a"}, "email": "y"})"));
  EXPECT_EQ(subject.client(form("user%5Bemail%5D=a")), plain);
  EXPECT_EQ(subject.client(form("user.email=a")), plain);
  EXPECT_NE(subject.client(json(R"({"email": "a"})")), plain);
}

TEST(Body, ThatCannotBeReadIsRejected) {
  Subject subject = counting_by("body.username");
  for (const Ask& ask :
       {json(R"({"username": "a", "USERNAME": "b"})"), json(R"({"username": null, "username": "b"})"),
        json(R"({"username": ["a"]})"), json(R"({"username": {"$ne": 1}})"), json(R"([{"username": "a"}])"),
        json(R"({"username": "a")"), json(R"({"username": "a"}{"username": "b"})"),
        json("{\"username\": \"\xff\"}"), form("username=a&username=b"), form("username[]=a"),
        form(R"({"username": "a", "x": "&username=b"})"),
        Ask{"/?username=b", form("").fields, "POST", "username=a"}}) {
    EXPECT_EQ(subject.outcome(ask), "400") << *ask.body;
  }
  const std::vector<Field> unreadable[] = {
      {},
      {{"Content-Type", "text/plain"}},
      {{"Content-Type", "multipart/form-data; boundary=x"}},
      {{"Content-Type", "application/json; charset=utf-16"}},
      {{"Content-Type", "application/json"}, {"Content-Encoding", "gzip"}}};
  for (const auto& fields : unreadable) EXPECT_EQ(subject.outcome({"/", fields, "POST", "{}"}), "415");
}

TEST(Body, HasStatedBounds) {
  Subject subject = counting_by("body.username");
  const auto nested = [](std::size_t depth) {
    return json("{\"a\":" + repeated("[", depth - 1) + repeated("]", depth - 1) + "}");
  };
  EXPECT_EQ(subject.outcome(nested(128)), "a");
  EXPECT_EQ(subject.outcome(nested(129)), "400");
  EXPECT_EQ(subject.outcome(nested(500'000)), "400");
  EXPECT_EQ(subject.outcome(form(std::string(1 << 20, ';'))), "a");
  EXPECT_EQ(subject.outcome(form(std::string((1 << 20) + 1, 'x'))), "413");
}

Subject with_keys(const std::string& unlisted) {
  return counting_by("consumer",
                     "identity:\n  user: {header: X-User, from: [10.0.0.0/8]}\n"
                     "  api_key: {header: X-Key, bearer: true, basic: true, query: key, unlisted: " +
                         unlisted + R"(}
plans: [free, anonymous, pro]
anonymous_plan: anonymous
consumers:
  acme: {plan: pro, api_keys: [k-1, k-2], users: [u-1]}
  campus: {ips: [192.0.2.0/24]}
  lab: {plan: pro, ips: [192.0.2.128/25], users: [u-2]}
)");
}

TEST(ApiKey, IsFoundWhereverItIsSent) {
  Subject subject = with_keys("by_ip");
  const auto acme = subject.client({"/", {{"X-Key", "k-1"}}});
  EXPECT_EQ(subject.client({"/?key=k%2D2"}), acme);
  // In base64: `k-1:`, `k-1:x` and `api:k-1`.
  for (const char* credentials : {"Bearer k-1", "bearer   k-1", "BEARER\tk-1",
                                  "Basic ay0xOg==", "basic ay0xOng=", "Basic YXBpOmstMQ=="}) {
    EXPECT_EQ(subject.client({"/", {{"Authorization", credentials}}}), acme) << credentials;
  }
  EXPECT_EQ(subject.outcome({"/?key=k-1", {{"X-Key", "k-1"}}}), "a");
  EXPECT_EQ(subject.outcome({"/?key=k-1", {{"X-Key", "other"}}}), "400");
}

TEST(ApiKey, ThatIsUnlistedIsTreatedAsTheOperatorChose) {
  const Ask invented{"/", {{"X-Key", "acme"}}};
  Subject by_ip = with_keys("by_ip");
  EXPECT_EQ(by_ip.client(invented), by_ip.client({}));
  EXPECT_EQ(by_ip.plan(invented), "anonymous");

  Subject separate = with_keys("separate");
  for (const Ask& other : {Ask{}, Ask{"/?key=other"}, Ask{"/?key=k-1"}})
    EXPECT_NE(separate.client(invented), separate.client(other));
  EXPECT_EQ(separate.plan(invented), "free");

  Subject reject = with_keys("reject");
  EXPECT_EQ(reject.outcome(invented), "401");
  EXPECT_EQ(reject.outcome({}), "a");
}

TEST(Consumer, IsFoundByKeyThenUserThenNarrowestRange) {
  Subject subject = with_keys("separate");
  EXPECT_EQ(subject.assess({.fields = {{"X-Key", "k-1"}, {"X-User", "u-2"}}, .peer = "10.0.0.1"}).consumer,
            "acme");
  EXPECT_EQ(subject.assess({.fields = {{"X-Key", "new"}, {"X-User", "u-2"}}, .peer = "10.0.0.1"}).consumer,
            "lab");
  EXPECT_EQ(subject.assess({.fields = {{"X-User", "u-1"}}, .peer = "192.0.2.1"}).consumer, "campus");
  EXPECT_EQ(subject.assess({.peer = "192.0.2.200"}).consumer, "lab");
  EXPECT_EQ(subject.plan({.peer = "192.0.2.1"}), "free");
  EXPECT_EQ(subject.client({.fields = {{"X-Key", "a"}, {"X-User", "u-9"}}, .peer = "10.0.0.1"}),
            subject.client({.fields = {{"X-Key", "b"}, {"X-User", "u-9"}}, .peer = "10.0.0.2"}));
}

TEST(Preflight, IsCountedApartUnderCors) {
  Ask preflight{"/", {{"Origin", "https://a.example"}, {"Access-Control-Request-Method", "GET"}}, "OPTIONS"};
  Subject without = counting_by("ip");
  EXPECT_EQ(without.client(preflight), without.client({}));
  Subject subject = counting_by("ip", "cors: {origins: ['*']}");
  EXPECT_NE(subject.client(preflight), subject.client({}));
  EXPECT_EQ(subject.client({.method = "OPTIONS"}), subject.client({}));
  preflight.fields.push_back({"X-HTTP-Method-Override", "POST"});
  EXPECT_EQ(subject.client(preflight), subject.client({}));
}

TEST(Secret, ChangesEveryDigest) {
  const std::string consumers = "consumers: {lab: {ips: [192.0.2.7]}}\n";
  for (const char* peer : {"192.0.2.7", "192.0.2.8"}) {
    EXPECT_NE(counting_by("consumer", consumers).client({.peer = peer}),
              counting_by("consumer", consumers + "store: {secret: s}").client({.peer = peer}));
  }
}

TEST(FindCounter, NamesWhatTheAssessorCounts) {
  const std::string more = R"(
store: {secret: s}
identity: {api_key: {header: Key, unlisted: separate}, user: {header: User, from: [0.0.0.0/0]}}
consumers: {acme: {api_keys: [k]}}
routes: [{match: "GET /items/{id}"}]
)";
  struct Case {
    const char* by;
    Ask ask;
    std::vector<std::string> keys;
    const char* as = "";
  };
  const Case cases[] = {
      {"ip", {.peer = "2001:db8::7"}, {"2001:db8::/64"}},
      {"global", {}, {}},
      {"consumer", {"/", {{"Key", "k"}}}, {"acme"}},
      {"consumer", {"/", {{"Key", "k"}}}, {"k"}, "api_key"},
      {"consumer", {"/", {{"Key", "new"}}}, {"new"}, "api_key"},
      {"consumer", {"/", {{"User", "u"}}}, {"u"}, "user"},
      {"consumer", {}, {"203.0.113.1"}, "ip"},
      {"api_key", {"/", {{"Key", "k"}}}, {"k"}},
      {"header.X", {"/", {{"X", "Va"}}}, {"Va"}},
      {"header.X", {}, {"203.0.113.1"}, "ip"},
      {"[body.name, ip]", form("name=jo"), {" Jo", "203.0.113.1"}},
      {"[route, global, path.id]", {"/items/Ab"}, {"GET /items/{id}", "AB"}},
  };
  for (const Case& c : cases) {
    Subject subject = counting_by(c.by, more);
    EXPECT_EQ(policy::find_counter(*subject.config.policy, {"a", c.keys, c.as}).client, subject.client(c.ask))
        << c.by << ' ' << c.as;
  }
  const Subject subject = counting_by("consumer", more);
  const policy::UsageQuery wrong[] = {{"b", {"acme"}},
                                      {"a", {}},
                                      {"a", {"acme", "x"}},
                                      {"a", {"nobody"}},
                                      {"a", {"x"}, "ip"},
                                      {"a", {"acme"}, "route"},
                                      {"a", {"acme"}, "", "gold"}};
  for (const auto& query : wrong)
    EXPECT_THROW(policy::find_counter(*subject.config.policy, query), std::invalid_argument);
}

}  // namespace
}  // namespace penstock::config
