#include <sched.h>

#include <fstream>

#include "penstock/base/text.hpp"
#include "penstock/config/units.hpp"
#include "sections.hpp"

namespace penstock::config {
namespace {

constexpr std::int64_t max_threads = 1024;
constexpr std::int64_t largest_max_body = std::int64_t{1} << 30;

/// `quota` and `period` are the same file in version 2 of control groups.
void lower_to_quota(unsigned& cpus, std::istream& quota, std::istream& period) {
  std::int64_t allowed = 0;
  std::int64_t span = 0;
  if (quota >> allowed && period >> span && allowed > 0 && span > 0) {
    cpus = static_cast<unsigned>(std::min<std::int64_t>(cpus, (allowed + span - 1) / span));
  }
}

/// The CPUs that affinity and the control group allow.
unsigned available_cpus() {
  cpu_set_t allowed;
  unsigned cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  const std::filesystem::path groups = "/sys/fs/cgroup";
  std::ifstream quota(groups / "cpu/cpu.cfs_quota_us");
  std::ifstream period(groups / "cpu/cpu.cfs_period_us");
  lower_to_quota(cpus, quota, period);
  std::ifstream membership("/proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      std::ifstream both(groups / group / "cpu.max");
      lower_to_quota(cpus, both, both);
      if (!group.has_relative_path()) break;
    }
  }
  return cpus;
}

Dialects read_dialects(const Item& headers) {
  if (!headers) return {};
  Dialects dialects{false, false, false};
  if (headers.is_empty())
    headers.fault("headers has no value; write [ietf, x-ratelimit], or [] for Retry-After alone");
  for (const Item& item : headers.list()) {
    const auto dialect = item.choice<int>({"ietf", "ietf-06", "x-ratelimit"});
    dialects.ietf |= dialect == 0;
    dialects.ietf_06 |= dialect == 1;
    dialects.x_ratelimit |= dialect == 2;
  }
  return dialects;
}

/// As a browser sends it.
std::string parse_origin(std::string_view text) {
  std::string origin = lowercase(text.substr(0, text.find_last_not_of('/') + 1));
  const auto host = origin.find("://");
  if (origin != "*" &&
      (host == std::string::npos || origin.find_first_of("/*?#@, ", host + 3) != std::string::npos)) {
    throw std::invalid_argument(fmt::format(
        "\"{}\" is not an origin; write https://app.example.com, with no path, or \"*\" for all", text));
  }
  if (origin.ends_with(origin.starts_with("https:") ? ":443" : ":80")) origin.resize(origin.rfind(':'));
  return origin;
}

Cors read_cors(const Item& item) {
  Cors cors;
  if (!item.section({"origins", "credentials"})) return cors;
  for (const Item& entry : item.require("origins", "[\"https://app.example.com\"]").list()) {
    if (const auto origin = entry.parsed(parse_origin)) cors.origins.push_back(*origin);
  }
  assign(cors.credentials, item["credentials"].boolean());
  if (cors.credentials && std::ranges::count(cors.origins, "*") > 0) {
    item["credentials"].key_fault("browsers refuse credentials for the origin \"*\"; list the origins");
  }
  return cors;
}

Timeouts read_timeouts(const Item& item) {
  Timeouts timeouts;
  item.section({"head", "body", "send", "idle", "tunnel", "drain"});
  assign(timeouts.head, item["head"].duration());
  assign(timeouts.body, item["body"].duration());
  assign(timeouts.send, item["send"].duration());
  assign(timeouts.idle, item["idle"].duration());
  assign(timeouts.tunnel, item["tunnel"].duration());
  assign(timeouts.drain, item["drain"].duration({}));
  return timeouts;
}

Log read_log(const Item& item, const Draft& draft) {
  Log log;
  item.section({"level", "access"});
  const Words levels{"debug", "info", "warn", "error"};
  if (const auto level = item["level"].choice<std::size_t>(levels)) log.level = levels.begin()[*level];
  // Tools that rewrite YAML turn `off` into `false`.
  if (const auto access = item["access"].text(); access && !list_contains("off,false", *access)) {
    log.access = *access == "stdout" ? *access : (draft.directory / *access).string();
    if (list_contains("on,true,stderr", *access))
      item["access"].fault("access cannot be \"{}\"; write off, stdout or a file's path", *access);
  }
  return log;
}

Admin read_admin(const Item& item, const Settings& settings) {
  Admin admin;
  item.section({"listen", "token"});
  admin.listen = read_listen_address(item["listen"], "127.0.0.1");
  assign(admin.token, item["token"].text());
  if (admin.listen && admin.listen->port != 0 &&
      std::ranges::contains(settings.listeners, *admin.listen, &Listener::address)) {
    item["listen"].fault("{} already serves requests; give the admin listener its own port",
                         admin.listen->text());
  }
  return admin;
}

std::int64_t parse_max_body(std::string_view text) {
  if (const auto size = parse_size(text); size > 0 && size <= largest_max_body) return *size;
  throw std::invalid_argument(
      fmt::format("max_body cannot be \"{}\"; write a size up to 1GiB, such as 64KiB or 1MiB", text));
}

}  // namespace

void read_settings(const Item& root, Draft& draft) {
  Settings& settings = draft.config.settings;
  policy::Definition& definition = draft.definition;
  assign(settings.mode, root["mode"].choice<Mode>({"proxy", "decide"}));
  definition.trusted_proxies = root["trusted_proxies"].ranges();
  assign(definition.client_ip_header, root["client_ip_header"].header_name());
  assign(definition.max_body, root["max_body"].parsed(parse_max_body));

  read_listeners(root["listen"], draft);
  settings.threads = available_cpus();
  assign(settings.threads, root["threads"].number(1, max_threads));
  assign(settings.max_keys, root["max_keys"].number(1, 1'000'000'000));
  settings.headers = read_dialects(root["headers"]);
  settings.cors = read_cors(root["cors"]);
  definition.cors = !settings.cors.origins.empty();
  settings.timeouts = read_timeouts(root["timeouts"]);
  settings.log = read_log(root["log"], draft);
  settings.admin = read_admin(root["admin"], settings);
  read_store(root["store"], draft);
  read_upstreams(root["upstreams"], draft);
  definition.upstream = read_upstream_choice(root["upstream"], draft);
}

}  // namespace penstock::config
