#pragma once

#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "penstock/config/settings.hpp"
#include "penstock/policy/policy.hpp"

namespace penstock::config {

/// Every fault found, one `FILE:LINE:COL: what is wrong; what would be right` a line.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Settings from the command line or `PENSTOCK_*`. They override the file; empty means not given.
struct Flags {
  std::string upstream;
  std::string rate;
  std::string listen;
  std::string redis;
  std::string trusted_proxies;  ///< Separated by commas.
  std::string threads;
  std::string log_level;
  std::string access_log;
  std::string admin_listen;
  std::string admin_token;
};

/// An immutable snapshot. A reload makes a new one.
struct Config {
  Settings settings;
  std::shared_ptr<const policy::Policy> policy;
  std::vector<std::string> files;  ///< Each file that it depends on, certificates included.
};

/// Throws Error. With an empty `path`, the flags are the whole configuration.
Config load(const std::string& path, const Flags& flags = {});
/// Throws Error. `name` stands for the file in messages.
Config parse(std::string_view yaml, const std::string& name, const Flags& flags = {});

/// A consumer or a plan set through the admin API.
struct Override {
  enum class Kind : std::uint8_t { consumer, plan };

  Kind kind = Kind::consumer;
  std::string name;
  std::optional<std::string> json;  ///< None: back to the file's.
};

/// Validates it as the file is validated, and returns the JSON to store, with digests in place of keys.
/// Throws Error, naming the field.
std::string canonical_json(const Config& config, const Override& change);

/// `config` with the changes, in time that does not grow with the number of consumers. A change that no
/// longer suits the file is left out, with a line in `faults`.
Config with_overrides(const Config& config, std::span<const Override> changes,
                      std::vector<std::string>& faults);

/// The consumer or plan in force, as JSON in the file's shape.
std::optional<std::string> describe(const Config& config, Override::Kind kind, std::string_view name);

}  // namespace penstock::config
