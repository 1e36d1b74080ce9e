#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "penstock/policy/assessment.hpp"
#include "penstock/policy/jwt.hpp"
#include "penstock/policy/terms.hpp"

namespace penstock::policy {

struct Consumer;
struct Definition;
class Directory;
struct Trace;

/// The SHA-256 of an API key, which is all that is kept of it.
using KeyHash = std::array<char, 32>;

/// One part of `by:` or `when:`.
struct Part {
  enum class Kind : std::uint8_t {
    ip,
    api_key,
    user,
    consumer,
    global,
    route,
    header,
    query,
    cookie,
    path,
    jwt,
    body
  };
  Kind kind = Kind::ip;
  std::string name;

  /// As a configuration writes it: `ip`, `header.X-Tenant`.
  static std::optional<Part> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  /// A value as an operator writes it, in the form in which this part is counted and compared.
  [[nodiscard]] std::string plain_value(std::string_view written) const;

  bool operator==(const Part&) const = default;
};

/// What a limit is on every plan.
struct Limit {
  std::string name;
  std::vector<Part> by;
  bool headers = true;
  Terms terms;
  std::shared_ptr<const limit::Rule> rule;  ///< Its own numbers, before any plan's.
  std::int64_t cost = 1;                    ///< Where no route sets one. Under `charge:`, the reserve.
  std::int64_t highest_cost = 0;            ///< On any route: all numbers must have room for it.
};

/// A plan's or a consumer's numbers for one limit.
struct Numbers {
  std::uint32_t limit = 0;
  std::shared_ptr<const limit::Rule> rule;  ///< Null: unlimited.
};

/// Who is counted against what. Immutable, and shared by all threads.
class Policy {
 public:
  Policy(Definition definition, Directory consumers);

  /// Rule::index points into it.
  [[nodiscard]] std::span<const Limit> limits() const;
  /// The last route stands for the requests that match none.
  [[nodiscard]] std::size_t route_count() const;
  [[nodiscard]] const Route& route(std::size_t index) const;
  [[nodiscard]] std::span<const std::string> plans() const;
  [[nodiscard]] bool trusts(const Address& peer) const;
  [[nodiscard]] std::string_view client_ip_header() const;
  [[nodiscard]] std::size_t max_body() const;
  /// Null unless users come from a JWT.
  [[nodiscard]] const std::shared_ptr<JwtVerifier>& jwt() const;

  [[nodiscard]] const Definition& definition() const { return *definition_; }
  /// The numbers in force. Null: unlimited.
  [[nodiscard]] const limit::Rule* rule(std::uint32_t limit, std::uint32_t plan,
                                        const Consumer* consumer = nullptr) const;

  /// The consumers in force: an override hides the file's consumer of its name.
  [[nodiscard]] bool has_consumers() const;
  [[nodiscard]] const Consumer* consumer_named(std::string_view name) const;
  [[nodiscard]] const Consumer* consumer_with_key(const KeyHash& key) const;
  [[nodiscard]] const Consumer* consumer_with_user(std::string_view user) const;
  [[nodiscard]] const Consumer* consumer_with_range(const Cidr& range) const;
  /// The one with the narrowest range that holds `address`.
  [[nodiscard]] const Consumer* consumer_at(const Address& address) const;

  /// A copy of a policy shares the file's part with it, so overrides are set on a copy.
  [[nodiscard]] const Directory& overrides() const { return *overrides_; }
  void override_consumers(Directory consumers);
  /// Lays `numbers` over the file's numbers for the plan, in place of any earlier override.
  void override_plan(std::uint32_t plan, std::span<const Numbers> numbers);

 private:
  template <class Find>
  const Consumer* in_force(Find find) const;

  std::shared_ptr<const Definition> definition_;
  std::shared_ptr<const Directory> consumers_;
  std::shared_ptr<const Directory> overrides_;
  std::vector<std::shared_ptr<const limit::Rule>> rules_;  ///< A row of limits for each plan.
};

/// Applies policies to requests. One per thread, since it keeps scratch space and caches.
class Assessor {
 public:
  Assessor();
  ~Assessor();

  /// Given a `trace`, it also records its reasons there.
  void assess(const Policy& policy, const Request& request, Assessment& out, Trace* trace = nullptr);

 private:
  struct Scratch;
  std::unique_ptr<Scratch> scratch_;
};

/// A client as an operator names it to the admin API.
struct UsageQuery {
  std::string limit;
  std::vector<std::string> keys;
  std::string as;
  std::string plan;
};

/// The counter that the query names; its rule is null if the client is unlimited.
/// Throws std::invalid_argument with a message for the operator.
limit::Charge find_counter(const Policy& policy, const UsageQuery& query);

}  // namespace penstock::policy
