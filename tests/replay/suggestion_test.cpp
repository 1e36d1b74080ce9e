#include "penstock/replay/suggestion.hpp"

#include <random>

#include "logs.hpp"
#include "penstock/config/config.hpp"
#include "replay/demand.hpp"
#include "replay/endpoints.hpp"

namespace penstock::replay {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string suggested(const std::string& log) {
  Suggestion suggestion;
  const Reading reading = Logs{log}.read_into(suggestion);
  const std::string yaml = std::move(suggestion).write(reading);
  EXPECT_NO_THROW(config::parse(yaml, "suggested.yaml")) << yaml;
  return yaml;
}

/// Each of `clients` sends `count` requests, a second apart.
std::string crowd(int clients, int count, std::string_view request) {
  std::string log;
  for (int client = 0; client < clients; ++client) {
    log += requests(count, client, fmt::format("192.0.2.{}", client), request, "", 1);
  }
  return log;
}

TEST(Demand, MeasuresEachClient) {
  const Visit visits[] = {{Time(0s), 0}, {Time(30s), 0}, {Time(60s), 0},   {Time(0s), 1},
                          {Time(0s), 1}, {Time(1s), 1},  {Time(1500ms), 1}};
  EXPECT_THAT(peaks_within(visits, 1min), ElementsAre(2, 4));
  EXPECT_THAT(bursts_needed(visits, 60), ElementsAre(1, 3));
}

TEST(Demand, OutliersMoveNothing) {
  const Caution caution{.least = 10, .surely_ordinary = 50};
  EXPECT_EQ(estimate({20, 30, 45}, caution).limit, 100);
  const Estimate flooded = estimate({20, 30, 45, 900, 100'000}, caution);
  EXPECT_EQ(flooded.limit, 100);
  EXPECT_EQ(flooded.outliers, 2U);
  EXPECT_EQ(estimate({1}, caution).limit, 10);
}

TEST(Endpoints, ReplacesIdsInPaths) {
  const std::pair<const char*, const char*> cases[] = {
      {"/", "GET /"},
      {"//API/v1/users/7/?page=2", "GET /api/v1/users/{id}"},
      {"/users/7.json", "GET /users/{id}"},
      {"/a/3fa85f64-5717-4562-b3fc-2c963f66afa6/b/cus_9s6xKz1", "GET /a/{id}/b/{id2}"},
      {"/oauth2/2fa;x", "GET /oauth2/2fa"},
      {"/.well-known/${HOME}", "GET /.well-known/{id}"},
  };
  for (const auto& [path, match] : cases) {
    Endpoints endpoints;
    endpoints.add({.method = "HEAD", .target = path});
    EXPECT_EQ(endpoints.group().endpoints.at(0).match(), match);
  }
}

TEST(Endpoints, TakesManyRareNamesForIds) {
  Endpoints endpoints;
  for (char a = 'a'; a < 'k'; ++a) {
    for (char b = 'a'; b < 'k'; ++b) {
      endpoints.add({.method = "GET", .target = fmt::format("/users/{}{}x/repos", a, b)});
      endpoints.add({.method = "GET", .target = "/users/me"});
    }
  }
  std::vector<std::string> matches;
  for (const Endpoint& endpoint : endpoints.group().endpoints) matches.push_back(endpoint.match());
  EXPECT_THAT(matches, ElementsAre("GET /users/{id}/repos", "GET /users/me"));
}

TEST(Suggestion, AFloodDoesNotRaiseTheLimit) {
  const std::string ordinary = crowd(30, 50, "GET /");
  EXPECT_THAT(suggested(ordinary), HasSubstr("rate: 100/min"));
  const std::string yaml = suggested(ordinary + requests(3000, 0, "198.51.100.1", "GET /", "", 0.01));
  EXPECT_THAT(yaml, HasSubstr("rate: 100/min"));
  EXPECT_THAT(yaml, HasSubstr("touch 1 of 31 addresses (3.2%)"));
}

TEST(Suggestion, GivesLoginsAndBusyEndpointsTheirOwnLimits) {
  const std::string yaml = suggested(
      crowd(20, 50, "GET /") + crowd(20, 8, "GET /users/42/orders") + crowd(20, 2, "POST /users/sign_in") +
      requests(200, 0, "198.51.100.1", "POST /users/sign_in", "", 3) +
      requests(5, 0, "198.51.100.2", "POST /wp-login.php", R"(,"status":404)"));
  EXPECT_THAT(yaml, HasSubstr(R"({match: "POST /users/sign_in", limits: [users-sign-in]})"));
  EXPECT_THAT(yaml, HasSubstr("rate: 10/15min"));
  EXPECT_THAT(yaml, HasSubstr("Would refuse 190 of 240 requests and touch 1 of 21 addresses"));
  EXPECT_THAT(yaml, HasSubstr(R"({match: "GET /users/{id}/orders", limits: [users-orders]})"));
  EXPECT_THAT(yaml, Not(HasSubstr("wp-login")));
}

TEST(Suggestion, LooksBehindALoadBalancer) {
  std::string log;
  for (int client = 1; client <= 3; ++client) {
    log += requests(1, 0, "10.1.2.3", "GET /",
                    fmt::format(R"(,"headers":{{"X-Forwarded-For":"192.0.2.{}"}})", client));
  }
  EXPECT_THAT(suggested(log),
              testing::AllOf(HasSubstr("by 3 addresses"), HasSubstr(R"(trusted_proxies: ["10.1.2.0/24"])")));
}

TEST(Suggestion, AnyPathsGiveAValidFile) {
  constexpr std::string_view segments[] = {"login",     "login.json",
                                           "login.php", "Login",
                                           "auth",      "7",
                                           "*",         "..",
                                           "{x}",       "${X}",
                                           "null",      "true",
                                           "per-ip",    "a: b #",
                                           R"(\"\n)",   "%2e",
                                           "é",         "index.php",
                                           "~",         "-",
                                           "",          "1/2/3/4/5/6/7/8/9/10/11/12"};
  std::mt19937 random(11);
  for (int round = 0; round < 100; ++round) {
    std::string log = crowd(6, 60, "GET /a.css") + "${X}\xe2\x80\xa8upstream: x\n";
    for (int endpoint = 0; endpoint < 8; ++endpoint) {
      std::string request = random() % 3 == 0 ? "GET " : "POST ";
      for (auto depth = 1 + random() % 2; depth > 0; --depth)
        request += fmt::format("/{}", segments[random() % std::size(segments)]);
      log += crowd(6, 8, request);
    }
    ASSERT_THAT(suggested(log), HasSubstr("always: [per-ip]"));
  }
}

}  // namespace
}  // namespace penstock::replay
