#include "penstock/base/text.hpp"
#include "sections.hpp"

namespace penstock::config {
namespace {

using Kind = policy::Part::Kind;

constexpr std::size_t longest_consumer_name = 256;
constexpr std::string_view key_advice = "add identity: {api_key: {header: X-API-Key, unlisted: by_ip}}";
constexpr std::string_view user_advice = "add identity: {user: {jwt: {secret: ...}}}";

policy::KeySource read_key_source(const Item& item) {
  policy::KeySource source;
  if (!item.section({"header", "bearer", "basic", "query", "unlisted"}) && !item.is_empty()) return source;
  assign(source.header, item["header"].header_name());
  assign(source.query, item["query"].text());
  assign(source.bearer, item["bearer"].boolean());
  assign(source.basic, item["basic"].boolean());
  if (!item["header"] && !item["query"] && !source.bearer && !source.basic) {
    item.key_fault(
        "api_key does not say where keys are sent; add header: X-API-Key, bearer: true, basic: true or "
        "query: NAME");
  }
  const Item unlisted = item.require(
      "unlisted",
      "separate (each unlisted key counts for itself), by_ip (as if there were no key) or reject (401)");
  assign(source.unlisted, unlisted.choice<policy::KeySource::Unlisted>({"separate", "by_ip", "reject"}));
  return source;
}

/// PEM text, or the path of a file of it.
std::optional<std::string> read_public_key(const Item& item, Draft& draft) {
  auto text = item.lines();
  if (!text || text->contains("-----BEGIN")) return text;
  const auto path = draft.file(item);
  if (!path) return std::nullopt;
  return item.parsed([&](std::string_view) { return read_file(*path); });
}

void read_jwt(const Item& item, Draft& draft, policy::UserSource& source) {
  const std::size_t faults_before = item.faults_so_far();
  item.section({"secret", "public_key", "jwks_url", "jwks_ca", "jwks_refresh", "issuer", "audience", "leeway",
                "claim", "plan_claim", "header", "cookie", "query"});
  const Item key = item.one_of({"secret", "public_key", "jwks_url"}, "secret: \"${JWT_SECRET}\"");
  policy::JwtOptions options;
  assign(options.secret, item["secret"].text());
  assign(options.public_key, read_public_key(item["public_key"], draft));
  assign(options.jwks_url, item["jwks_url"].text());
  if (!options.jwks_url.empty() && !istarts_with(options.jwks_url, "https://") &&
      !istarts_with(options.jwks_url, "http://")) {
    item["jwks_url"].fault("this is not a URL; write https://HOST/.well-known/jwks.json");
  }
  assign(options.jwks_ca, read_authority(item["jwks_ca"], draft));
  assign(options.jwks_refresh, item["jwks_refresh"].duration(std::chrono::milliseconds(100)));
  assign(options.issuer, item["issuer"].text());
  for (const Item& audience : item["audience"].list())
    options.audiences.push_back(audience.text().value_or(""));
  assign(options.leeway, item["leeway"].duration({}));

  assign(source.claim, item["claim"].text());
  assign(source.plan_claim, item["plan_claim"].text());
  if (const Item place = item.one_of({"header", "cookie", "query"})) {
    source.token = policy::Part::parse(
        place.key() + '.' + (place.key() == "header" ? place.header_name() : place.text()).value_or(""));
  }
  if (!key || item.faults_so_far() > faults_before) return;
  try {
    source.jwt = std::make_shared<policy::JwtVerifier>(std::move(options));
  } catch (const std::invalid_argument& error) {
    key.fault("{}", error.what());
  }
}

policy::UserSource read_user_source(const Item& item, Draft& draft) {
  policy::UserSource source;
  item.section({"jwt", "header", "from"});
  const Item chosen = item.one_of({"jwt", "header"}, "jwt: {secret: \"${JWT_SECRET}\"}");
  if (chosen && chosen.key() == "jwt") {
    read_jwt(chosen, draft, source);
    if (item["from"])
      item["from"].key_fault("a token is believed for its signature, whoever sends it; remove from");
  } else if (chosen) {
    assign(source.header, chosen.header_name());
    source.from = item.require("from", "[10.1.0.0/16], the peers that may set the header").ranges();
  }
  return source;
}

}  // namespace

void read_identity(const Item& identity, Draft& draft) {
  identity.section({"api_key", "user"});
  if (identity["api_key"]) draft.definition.api_key = read_key_source(identity["api_key"]);
  if (identity["user"]) draft.definition.user = read_user_source(identity["user"], draft);
}

void read_plans(const Item& root, Draft& draft) {
  auto& plans = draft.definition.plans;
  if (root["plans"].is_map()) {
    root["plans"].fault(
        "plans is a list of names; write [free, pro], and give their numbers under each limit's plans");
  } else {
    for (const Item& item : root["plans"].list()) {
      const auto name = item.text();
      if (!name) continue;
      item.check_name(*name);
      if (std::ranges::count(plans, *name) > 0)
        item.fault("the plan \"{}\" is listed twice; keep one", *name);
      if (plans.size() == max_plans) {
        item.fault("there are too many plans; write at most {}", max_plans);
        break;
      }
      plans.push_back(*name);
    }
  }
  if (plans.empty()) plans.emplace_back("default");
  draft.definition.plan_numbers.resize(plans.size());
  assign(draft.definition.anonymous_plan, root["anonymous_plan"].names("plan", plans));
}

std::optional<policy::Part> read_part(const Item& item, std::string_view written, const Draft& draft) {
  auto part = policy::Part::parse(written);
  const auto& user = draft.definition.user;
  if (!part || (part->kind == Kind::header && !is_header_name(part->name))) {
    item.fault(
        "\"{}\" is not a part of a request; write ip, api_key, user, consumer, global, route, header.NAME, "
        "query.NAME, cookie.NAME, path.NAME, jwt.CLAIM or body.FIELD, or a list of them in []",
        written);
    return std::nullopt;
  }
  if (part->kind == Kind::api_key && !draft.definition.api_key) {
    item.fault("nothing says where an api_key is sent; {}", key_advice);
  } else if ((part->kind == Kind::user && !user) ||
             (part->kind == Kind::jwt && (!user || !user->header.empty()))) {
    item.fault("nothing says where {} comes from; {}", written, user_advice);
  } else if (part->kind == Kind::body) {
    draft.needs_proxy_mode(item, written, "body");
  }
  return part;
}

std::optional<policy::KeyHash> read_key(const Item& item) {
  return item.parsed([](std::string_view written) {
    if (const auto key = policy::parse_key(written)) return *key;
    throw std::invalid_argument("this key's hash is malformed; write sha256: and 64 hex digits");
  });
}

std::shared_ptr<const policy::Consumer> read_consumer(const Item& item, const std::string& name,
                                                      const policy::Definition& definition) {
  auto consumer = std::make_shared<policy::Consumer>();
  consumer->name = name;
  if (name.empty() || name.size() > longest_consumer_name || printable(name) != name) {
    item.key_fault("this will not do as a consumer's name; write 1 to {} bytes of UTF-8 text",
                   longest_consumer_name);
  }
  item.section({"plan", "api_keys", "users", "ips", "limits"});
  consumer->plan = item["plan"].names("plan", definition.plans);
  for (const Item& entry : item["api_keys"].list()) {
    if (const auto key = read_key(entry)) consumer->keys.push_back(*key);
  }
  for (const Item& entry : item["users"].list()) {
    if (auto user = entry.text()) consumer->users.push_back(std::move(*user));
  }
  consumer->ranges = item["ips"].ranges();
  consumer->limits = read_numbers_by_limit(item["limits"], definition);
  if (!consumer->keys.empty() && !definition.api_key)
    item["api_keys"].key_fault("nothing says where api_keys are sent; {}", key_advice);
  if (!consumer->users.empty() && !definition.user)
    item["users"].key_fault("nothing says where users come from; {}", user_advice);
  policy::Identifier identifier;
  identifier.add(policy::Tag::consumer, name);
  consumer->digest = definition.digester.digest(identifier);
  return consumer;
}

policy::Directory read_consumers(const Item& consumers, const policy::Definition& definition) {
  policy::Directory directory;
  for (const Item& item : consumers.entries()) {
    auto consumer = read_consumer(item, item.key(), definition);
    check_unclaimed(item, *consumer, directory);
    directory.add(std::move(consumer));
  }
  return directory;
}

}  // namespace penstock::config
