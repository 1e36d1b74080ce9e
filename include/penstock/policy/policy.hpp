#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "penstock/policy/assessment.hpp"
#include "penstock/policy/jwt.hpp"
#include "penstock/policy/terms.hpp"

namespace penstock::policy {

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
};

/// What a limit is on every plan.
struct Limit {
  std::string name;
  std::vector<Part> by;
  bool headers = true;
  Terms terms;
  std::shared_ptr<const limit::Rule> rule;  ///< Its own numbers, before any plan's.
};

/// Who is counted against what. Immutable, and shared by all threads.
class Policy {
 public:
  /// Rule::index points into it.
  [[nodiscard]] std::span<const Limit> limits() const;
  [[nodiscard]] std::size_t route_count() const;
  [[nodiscard]] const Route& route(std::size_t index) const;
  [[nodiscard]] std::span<const std::string> plans() const;
  [[nodiscard]] bool trusts(const Address& peer) const;
  [[nodiscard]] std::string_view client_ip_header() const;
  [[nodiscard]] std::size_t max_body() const;
  /// Null unless users come from a JWT.
  [[nodiscard]] const std::shared_ptr<JwtVerifier>& jwt() const;
};

/// Applies policies to requests. One per thread, since it keeps scratch space and caches.
class Assessor {
 public:
  Assessor();
  ~Assessor();

  void assess(const Policy& policy, const Request& request, Assessment& out);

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
