#pragma once

#include <filesystem>

#include "item.hpp"
#include "penstock/config/config.hpp"
#include "penstock/policy/consumers.hpp"
#include "penstock/policy/definition.hpp"

// The readers of a configuration's sections, in the order in which they run.
namespace penstock::config {

inline constexpr std::size_t max_limits = 1'000;
inline constexpr std::size_t max_plans = 1'000;
inline constexpr std::size_t max_routes = 10'000;

/// A configuration while it is read.
struct Draft {
  std::filesystem::path directory;  ///< Where relative paths start.
  Config config;
  policy::Definition definition;
  std::vector<std::string> limit_names;
  std::vector<std::string> upstream_names;

  /// The path of a file that must be readable, and that the configuration then depends on.
  std::optional<std::string> file(const Item& item);
  /// Records a fault in decision mode, where Penstock never sees `unseen`.
  void needs_proxy_mode(const Item& item, std::string_view feature, std::string_view unseen) const;
};

/// Throws std::invalid_argument.
std::string read_file(const std::string& path);

/// The path of a PEM file of certificates to trust.
std::optional<std::string> read_authority(const Item& item, Draft& draft);
/// The `cert` and `key` of `item`, which must belong together.
Certificate read_certificate(const Item& item, Draft& draft);

void read_settings(const Item& root, Draft& draft);
void read_listeners(const Item& listen, Draft& draft);
std::optional<HostPort> read_listen_address(const Item& item, std::string_view default_host);
void read_store(const Item& item, Draft& draft);
std::optional<limit::OnFailure> read_on_failure(const Item& item);
void read_upstreams(const Item& upstreams, Draft& draft);
/// A name or a URL, as an index into Settings::upstreams.
std::optional<std::uint32_t> read_upstream_choice(const Item& item, Draft& draft);

void read_identity(const Item& identity, Draft& draft);
void read_plans(const Item& root, Draft& draft);
/// `written` is the text or the key of `item`.
std::optional<policy::Part> read_part(const Item& item, std::string_view written, const Draft& draft);
std::optional<policy::KeyHash> read_key(const Item& item);

void read_limits(const Item& limits, Draft& draft);
/// `always`, `routes` and `refusal`. It finds the highest cost of each limit, which later numbers must fit.
void read_routes(const Item& root, Draft& draft);
void read_plan_numbers(const Item& limits, policy::Definition& definition);
/// A plan's or a consumer's numbers, by limit.
std::vector<policy::Numbers> read_numbers_by_limit(const Item& limits, const policy::Definition& definition);

std::shared_ptr<const policy::Consumer> read_consumer(const Item& item, const std::string& name,
                                                      const policy::Definition& definition);
policy::Directory read_consumers(const Item& consumers, const policy::Definition& definition);

/// Records a fault for each key, user or range of `consumer` that is another's among `others`.
template <class Consumers>
void check_unclaimed(const Item& item, const policy::Consumer& consumer, const Consumers& others) {
  const auto check = [&](std::string_view field, const policy::Consumer* other) {
    if (other == nullptr || other->name == consumer.name) return;
    item[field].fault("one of these {} also belongs to the consumer \"{}\"; give each to one consumer", field,
                      other->name);
  };
  for (const auto& key : consumer.keys) check("api_keys", others.consumer_with_key(key));
  for (const auto& user : consumer.users) check("users", others.consumer_with_user(user));
  for (const auto& range : consumer.ranges) check("ips", others.consumer_with_range(range));
}

}  // namespace penstock::config
