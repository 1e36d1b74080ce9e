#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "penstock/policy/digest.hpp"
#include "penstock/policy/pattern.hpp"
#include "penstock/policy/policy.hpp"

namespace penstock::policy {

/// One test of `when:`. With no values and no ranges, the part need only be present.
struct Condition {
  Part part;
  std::vector<std::string> values;  ///< Sorted, and in the form in which the part is compared.
  std::vector<Cidr> ranges;         ///< For `ip`.
};

struct RouteRule {
  Route route;
  Pattern pattern;
  std::vector<Condition> when;  ///< Those on the body come last, so that it is read only if they decide.
  std::vector<std::uint32_t> limits;
  std::vector<std::uint32_t> skip;
  std::optional<std::int64_t> cost;
  std::vector<std::pair<std::uint32_t, std::int64_t>> costs;  ///< By limit.
  std::optional<std::uint32_t> upstream;
  std::optional<Priority> priority;
  std::optional<Refusal> refusal;
  bool continues = false;

  /// None if this route leaves the limit's cost as it is.
  [[nodiscard]] std::optional<std::int64_t> cost_of(const Limit& limit) const;
};

/// Where a request carries its API key.
struct KeySource {
  enum class Unlisted : std::uint8_t { separate, by_ip, reject };

  std::string header;
  std::string query;
  bool bearer = false;
  bool basic = false;
  Unlisted unlisted = Unlisted::by_ip;
};

/// Where a request names its user: in a token, or in a header from certain peers.
struct UserSource {
  std::shared_ptr<JwtVerifier> jwt;
  std::optional<Part> token;  ///< A header, cookie or query parameter. None: the bearer token.
  std::string claim = "sub";
  std::string plan_claim;

  std::string header;
  std::vector<Cidr> from;
};

/// All that a file says of who is counted against what, but for its consumers.
struct Definition {
  std::vector<Limit> limits;
  std::vector<std::uint32_t> always;
  std::vector<RouteRule> routes;
  RouteIndex index;
  Route no_route;
  bool names_methods = false;  ///< Some route matches only certain methods.

  std::vector<std::string> plans;                  ///< The first is the default.
  std::vector<std::vector<Numbers>> plan_numbers;  ///< For each plan.
  std::uint32_t anonymous_plan = 0;

  std::optional<KeySource> api_key;
  std::optional<UserSource> user;
  std::vector<Cidr> trusted_proxies;
  std::string client_ip_header = "X-Forwarded-For";

  std::optional<std::uint32_t> upstream;
  Refusal refusal;
  std::size_t max_body = std::size_t{1} << 20;
  bool cors = false;
  Digester digester;

  /// Numbers the route, and makes it the last to be tried.
  void add_route(RouteRule rule);
  [[nodiscard]] std::optional<std::uint32_t> limit_named(std::string_view name) const;
  [[nodiscard]] std::optional<std::uint32_t> plan_named(std::string_view name) const;
};

/// A limit that applies to a request.
struct Applied {
  std::uint32_t limit = 0;
  std::int64_t cost = 1;
};

/// Sets `applied` to the limits of a request that matched `routes`.
void apply_routes(const Definition& definition, std::span<const std::uint32_t> routes,
                  std::vector<Applied>& applied);

}  // namespace penstock::policy
