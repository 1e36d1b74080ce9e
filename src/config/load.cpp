#include <unistd.h>

#include <cstring>
#include <fstream>

#include "penstock/base/text.hpp"
#include "sections.hpp"

namespace penstock::config {
namespace {

/// The limit that `--rate` stands for.
constexpr std::string_view flag_limit = "per-ip";

/// The entry under `key`, made if it is absent. Null if `map` is something else, which gets its fault later.
Node* entry(Node* map, std::string_view key, const char* flag) {
  if (map == nullptr || (map->kind != Node::Kind::map && map->kind != Node::Kind::empty)) return nullptr;
  map->kind = Node::Kind::map;
  const auto found = std::ranges::find(map->items, key, &Node::key);
  return found != map->items.end() ? &*found
                                   : &map->items.emplace_back(Node{.flag = flag, .key = std::string(key)});
}

void add_to_always(Node& root, std::string_view name, const char* flag) {
  Node* always = entry(&root, "always", flag);
  if (always == nullptr || always->kind == Node::Kind::map) return;
  if (always->kind == Node::Kind::text) always->items = {*always};
  always->kind = Node::Kind::list;
  if (std::ranges::count(always->items, name, &Node::text) > 0) return;
  always->items.push_back(
      {.kind = Node::Kind::text, .flag = flag, .key = always->key, .text = std::string(name)});
}

/// Writes the flags into the document, so that they are checked as the file is.
void apply_flags(Node& root, const Flags& flags) {
  const auto set = [&](const char* flag, const std::string& value, Words path, Words rivals = {}) {
    if (value.empty()) return;
    Node* node = &root;
    for (const auto& key : path) {
      if (node != nullptr && &key == path.end() - 1) {
        std::erase_if(node->items,
                      [&](const Node& item) { return std::ranges::count(rivals, item.key) > 0; });
      }
      node = entry(node, key, flag);
    }
    if (node != nullptr) *node = {.kind = Node::Kind::text, .flag = flag, .key = node->key, .text = value};
  };
  set("--upstream", flags.upstream, {"upstream"});
  set("--listen", flags.listen, {"listen"});
  set("--threads", flags.threads, {"threads"});
  set("--trusted-proxies", flags.trusted_proxies, {"trusted_proxies"});
  set("--redis", flags.redis, {"store", "redis"}, {"cluster", "sentinel"});
  set("--log-level", flags.log_level, {"log", "level"});
  set("--admin-listen", flags.admin_listen, {"admin", "listen"});
  set("--admin-token", flags.admin_token, {"admin", "token"});
  set("--access-log", flags.access_log, {"log", "access"});
  set("--rate", flags.rate, {"limits", flag_limit, "rate"},
      {"quota", "timezone", "in_flight", "burst", "queue", "by"});
  if (!flags.rate.empty()) add_to_always(root, flag_limit, "--rate");
}

Config compile(Node document, const std::string& name, const Flags& flags, Faults& faults) {
  apply_flags(document, flags);
  expand_variables(document, faults);
  const Item root(&document, faults);
  if (!root.section({"upstream",
                     "upstreams",
                     "limits",
                     "always",
                     "routes",
                     "identity",
                     "plans",
                     "anonymous_plan",
                     "consumers",
                     "store",
                     "listen",
                     "trusted_proxies",
                     "client_ip_header",
                     "headers",
                     "refusal",
                     "cors",
                     "log",
                     "admin",
                     "mode",
                     "threads",
                     "timeouts",
                     "max_keys",
                     "max_body"})) {
    faults.raise_if_any();
  }
  Draft draft{.directory = std::filesystem::path(name).parent_path()};
  read_settings(root, draft);
  read_identity(root["identity"], draft);
  read_plans(root, draft);
  read_limits(root["limits"], draft);
  // Each use of a name beyond the bound would be one more fault, and a slow one to word.
  if (root["limits"].entries().size() > max_limits) faults.raise();
  read_routes(root, draft);
  read_plan_numbers(root["limits"], draft.definition);
  policy::Directory consumers = read_consumers(root["consumers"], draft.definition);
  faults.raise_if_any();
  draft.config.policy = std::make_shared<policy::Policy>(std::move(draft.definition), std::move(consumers));
  return std::move(draft.config);
}

}  // namespace

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 1 << 16> block; file && text.size() <= max_file_size;) {
    text.append(block.data(), static_cast<std::size_t>(file.read(block.data(), block.size()).gcount()));
  }
  if (text.size() > max_file_size) {
    throw std::invalid_argument(
        fmt::format("the file is too large; keep it under {} MiB", max_file_size >> 20));
  }
  if (!file.eof()) {
    throw std::invalid_argument(
        fmt::format("the file cannot be read ({}); check its path and permissions", std::strerror(errno)));
  }
  // With --upstream, a file that was cut to nothing would otherwise pass, and lift every limit.
  if (trim(text, " \t\r\n").empty()) throw std::invalid_argument("the file is empty; write it again");
  return text;
}

std::optional<std::string> Draft::file(const Item& item) {
  const auto written = item.text();
  if (!written) return std::nullopt;
  const std::string path = (directory / *written).string();
  if (std::error_code error;
      ::access(path.c_str(), R_OK) != 0 || std::filesystem::is_directory(path, error)) {
    item.fault(
        "{} is not a file that can be read; give its path, absolute or from the configuration's directory",
        path);
    return std::nullopt;
  }
  if (std::ranges::count(config.files, path) == 0) config.files.push_back(path);
  return path;
}

void Draft::needs_proxy_mode(const Item& item, std::string_view feature, std::string_view unseen) const {
  if (config.settings.mode != Mode::decide) return;
  item.key_fault("{} needs the {}, which mode: decide never sees; remove it, or use mode: proxy", feature,
                 unseen);
}

Config parse(std::string_view yaml, const std::string& name, const Flags& flags) {
  Faults faults(name);
  return compile(read_yaml(yaml, faults), name, flags, faults);
}

Config load(const std::string& path, const Flags& flags) {
  if (path.empty() && flags.upstream.empty())
    throw Error("there is no configuration; pass -c FILE, or --upstream URL and --rate N/PERIOD");
  if (path.empty()) return parse("", path, flags);
  std::string text;
  try {
    text = read_file(path);
  } catch (const std::invalid_argument& error) {
    throw Error(fmt::format("{}:1:1: {}", path, error.what()));
  }
  Config config = parse(text, path, flags);
  config.files.insert(config.files.begin(), path);
  return config;
}

}  // namespace penstock::config
