#include <spdlog/spdlog.h>

#include <atomic>

#include "identity.hpp"
#include "penstock/policy/forwarding.hpp"
#include "penstock/policy/trace.hpp"

namespace penstock::policy {
namespace {

using Kind = Part::Kind;
using Need = RequestReader::Need;

/// Behind a load balancer that is not trusted, all clients share one counter, which is hard to see.
void hint_at_untrusted_proxy(const Request& request, std::string_view header) {
  static std::atomic<bool> hinted;
  if (hinted.load(std::memory_order_relaxed) || !first_value(request.fields, header)) return;
  if (!request.peer.is_private() || hinted.exchange(true)) return;
  spdlog::warn(
      "{0} sent {1}, but is not trusted, so its requests count as one client; if it is your proxy, set "
      "trusted_proxies: [{0}] or --trusted-proxies {0}",
      request.peer.text(), header);
}

bool is_preflight(const Request& request) {
  return request.method == "OPTIONS" && first_value(request.fields, "Origin") &&
         first_value(request.fields, "Access-Control-Request-Method");
}

std::optional<std::string_view> captured(const Pattern& pattern, Segments path, std::string_view name) {
  const auto place = pattern.capture(name);
  if (!place) return std::nullopt;
  const auto value = captured_value(path[*place], *place + 1 == path.size());
  return value.empty() ? path[*place] : value;
}

}  // namespace

/// One assessment at a time. A request gets the limits of every way in which a backend may read it, and so
/// a `skip` only if all of them give it.
struct Assessor::Scratch {
  void assess();

  void find_client();
  void read_path(std::string_view method);
  void read_variants(std::string_view method, Segments path);
  void read_variant(std::string_view method, Segments path);

  void match(std::string_view method, Segments path);
  bool holds(const Condition& condition, const Pattern& pattern, Segments path);
  Value value_of(const Part& part, Need need);
  void trace_match(std::string_view method, Segments path);

  void adopt_handling();
  void charge(Segments path);
  limit::Digest digest_of(const Limit& limit, Segments path);
  Tag add_part(const Part& part, Segments path);

  const Policy* policy = nullptr;
  const Definition* definition = nullptr;
  const Request* request = nullptr;
  Assessment* out = nullptr;
  Trace* trace = nullptr;

  RequestReader reader;
  IdentityFinder finder;
  Identity identity;
  PathReadings readings;
  bool first_reading = true;
  std::vector<std::uint32_t> candidates;  ///< The routes whose path matches this reading.
  std::vector<std::uint32_t> matched;
  std::vector<std::uint32_t> matched_as_written;
  std::vector<std::string_view> variant;
  std::vector<Applied> applied;
  std::vector<std::pair<const Limit*, limit::Digest>> digests;  ///< Made for this reading.
  Identifier identifier;
};

Assessor::Assessor() : scratch_(std::make_unique<Scratch>()) {}
Assessor::~Assessor() = default;

void Assessor::assess(const Policy& policy, const Request& request, Assessment& out, Trace* trace) {
  scratch_->policy = &policy;
  scratch_->definition = &policy.definition();
  scratch_->request = &request;
  scratch_->out = &out;
  scratch_->trace = trace;
  if (trace != nullptr) *trace = {};
  scratch_->assess();
}

void Assessor::Scratch::assess() {
  out->step = Step::admit;
  out->route = &definition->no_route;
  out->handling = {definition->upstream, Priority::normal, &definition->refusal};

  out->ticket.charges.clear();
  out->ticket.outcome = limit::Outcome::admitted;
  out->ticket.now = request->now;
  out->ticket.delay = out->ticket.wait = {};
  reader.start(*request, definition->max_body, *out);
  // No browser overrides a preflight's method, and that would give a real request a second allowance.
  out->preflight = definition->cors && is_preflight(*request) && !reader.method_override();

  find_client();
  identity = finder.find(*policy, *request, out->client, reader, trace);
  out->plan = identity.plan;
  out->consumer = identity.consumer != nullptr ? identity.consumer->name : std::string_view();

  if (definition->routes.empty()) {
    matched.clear();
    charge({});
  } else if (readings.read(request->target.substr(0, request->target.find('?')))) {
    first_reading = true;
    read_path(request->method);
    if (const Value method = definition->names_methods ? reader.method_override() : std::nullopt) {
      read_path(std::string(*method));
    }
  } else {
    reader.reject(400, "Servers disagree on what this path means.");
  }
  if (reader.stopped()) out->ticket.charges.clear();
}

void Assessor::Scratch::find_client() {
  out->peer_trusted = any_contains(definition->trusted_proxies, request->peer);
  if (out->peer_trusted) {
    out->client = forwarded_client(request->fields, definition->client_ip_header, request->peer,
                                   definition->trusted_proxies);
  } else {
    out->client = request->peer;
    if (trace == nullptr) hint_at_untrusted_proxy(*request, definition->client_ip_header);
  }
}

void Assessor::Scratch::read_path(std::string_view method) {
  for (std::size_t index = 0; index < readings.size(); ++index) {
    const Segments path = readings[index];
    match(method, path);
    if (trace != nullptr) trace_match(method, path);
    adopt_handling();
    charge(path);
    read_variants(method, path);
  }
}

/// The endpoints that a path may stand for through a format suffix or a PHP script.
void Assessor::Scratch::read_variants(std::string_view method, Segments path) {
  if (std::ranges::none_of(path, [](auto segment) { return segment.contains('.'); })) return;
  if (!matched.empty()) {
    // A route that spells out `/robots.txt` says that it is an endpoint of its own.
    const auto& named = definition->routes[matched.back()].pattern.segments;
    if (named.size() == path.size() && !named.back().captures && named.back().text.contains('.')) return;
  }
  matched_as_written = matched;

  const auto read_stems = [&] {
    const auto last = variant.empty() ? std::string_view() : variant.back();
    for (auto dot = last.find('.', 1); dot <= definition->index.longest_ending();
         dot = last.find('.', dot + 1)) {
      variant.back() = last.substr(0, dot);
      if (definition->index.has_ending(variant.back())) read_variant(method, variant);
    }
  };
  variant.assign(path.begin(), path.end());
  read_stems();

  const auto script = std::ranges::find_if(path, [](auto segment) { return segment.ends_with(".php"); });
  if (script == path.end()) return;
  read_variant(method, Segments(path.begin(), script + 1));
  if (*script != "index.php") return;
  variant.assign(path.begin(), script);
  variant.insert(variant.end(), script + 1, path.end());
  read_variant(method, variant);
  read_stems();
}

void Assessor::Scratch::read_variant(std::string_view method, Segments path) {
  match(method, path);
  if (std::ranges::includes(matched_as_written, matched)) return;
  if (trace != nullptr) trace_match(method, path);
  adopt_handling();
  charge(path);
}

void Assessor::Scratch::match(std::string_view method, Segments path) {
  matched.clear();
  definition->index.find(path, candidates);
  const Methods bit = definition->names_methods ? method_bit(method) : all_methods;
  for (const auto index : candidates) {
    const RouteRule& rule = definition->routes[index];
    if ((rule.pattern.methods & bit) == 0) continue;
    if (!rule.pattern.host.empty() && !rule.pattern.matches_host(bare_host(request->host))) continue;
    if (!std::ranges::all_of(rule.when, [&](const auto& test) { return holds(test, rule.pattern, path); }))
      continue;
    matched.push_back(index);
    if (!rule.continues) break;
  }
}

bool Assessor::Scratch::holds(const Condition& condition, const Pattern& pattern, Segments path) {
  const Part& part = condition.part;
  if (part.kind == Kind::ip) return condition.ranges.empty() || any_contains(condition.ranges, out->client);
  const Value value = part.kind == Kind::path
                          ? captured(pattern, path, part.name)
                          : value_of(part, condition.values.empty() ? Need::presence : Need::value);
  return value && (condition.values.empty() ||
                   std::binary_search(condition.values.begin(), condition.values.end(), *value));
}

/// For the parts that do not depend on the route.
Value Assessor::Scratch::value_of(const Part& part, Need need) {
  switch (part.kind) {
    case Kind::api_key:
      return identity.key ? Value({identity.key->data(), identity.key->size()}) : std::nullopt;
    case Kind::user:
      return identity.user;
    case Kind::consumer:
      return identity.consumer != nullptr ? Value(identity.consumer->name) : std::nullopt;
    case Kind::jwt: {
      const Value claim = identity.claims != nullptr ? identity.claims->find(part.name) : std::nullopt;
      return claim == "" ? std::nullopt : claim;
    }
    default:
      return reader.read(part, need);
  }
}

void Assessor::Scratch::trace_match(std::string_view method, Segments path) {
  Trace::Reading reading{std::string(method), path_text(path), {}};
  for (const RouteRule& rule : definition->routes) {
    std::string miss;
    if (std::ranges::binary_search(matched, rule.route.index)) {
      reading.attempts.push_back({rule.route.index, miss});
      if (rule.continues) continue;
      break;
    }
    if (!std::ranges::binary_search(candidates, rule.route.index)) {
      miss = "the path differs";
    } else if ((rule.pattern.methods & method_bit(method)) == 0) {
      miss = "the method differs";
    } else if (!rule.pattern.matches_host(bare_host(request->host))) {
      miss = "the host differs";
    } else {
      const auto failed = std::ranges::find_if_not(
          rule.when, [&](const auto& test) { return holds(test, rule.pattern, path); });
      miss = "its condition on " + failed->part.text() + " does not hold";
    }
    reading.attempts.push_back({rule.route.index, miss});
  }
  trace->readings.push_back(std::move(reading));
}

/// The standard reading chooses the upstream. The others can lower the priority, and name the route if they
/// match a narrower one.
void Assessor::Scratch::adopt_handling() {
  Handling handling{definition->upstream, Priority::normal, &definition->refusal};
  for (const auto index : matched) {
    const RouteRule& rule = definition->routes[index];
    if (rule.upstream) handling.upstream = rule.upstream;
    if (rule.priority) handling.priority = *rule.priority;
    if (rule.refusal) handling.refusal = &*rule.refusal;
  }
  const Route* route = matched.empty() ? &definition->no_route : &definition->routes[matched.back()].route;
  if (std::exchange(first_reading, false)) {
    out->route = route;
    out->handling = handling;
    return;
  }
  out->handling.priority = std::min(out->handling.priority, handling.priority);
  if (matched.empty()) return;
  if (out->route == &definition->no_route ||
      (route != out->route &&
       definition->routes[out->route->index].pattern.covers(definition->routes[route->index].pattern))) {
    out->route = route;
    out->handling.refusal = handling.refusal;
  }
}

void Assessor::Scratch::charge(Segments path) {
  apply_routes(*definition, matched, applied);
  digests.clear();
  auto& charges = out->ticket.charges;
  for (const auto& [index, cost] : applied) {
    const Limit& limit = definition->limits[index];
    const limit::Rule* rule = policy->rule(index, identity.plan, identity.consumer);
    if (trace != nullptr) trace->uses.push_back({index});
    if (rule == nullptr) continue;
    const limit::Digest client = digest_of(limit, path);
    auto same = std::ranges::find_if(
        charges, [&](const auto& made) { return made.rule == rule && made.client == client; });
    if (same == charges.end()) same = charges.insert(same, {.rule = rule, .client = client, .cost = cost});
    same->cost = std::max(same->cost, cost);
    if (trace != nullptr) trace->uses.back().charge = static_cast<int>(same - charges.begin());
  }
}

limit::Digest Assessor::Scratch::digest_of(const Limit& limit, Segments path) {
  if (trace == nullptr) {
    if (identity.consumer != nullptr && limit.by.size() == 1 && limit.by[0].kind == Kind::consumer &&
        !out->preflight) {
      return identity.consumer->digest;
    }
    for (const auto& [earlier, digest] : digests) {
      if (earlier->by == limit.by) return digest;
    }
  }
  identifier.clear();
  if (out->preflight) identifier.add(Tag::preflight, "");
  for (const Part& part : limit.by) {
    const Tag tag = add_part(part, path);
    if (trace == nullptr) continue;
    std::string& words = trace->uses.back().counted_by;
    if (!words.empty()) words += " + ";
    const auto stand_in = tag == Tag::address ? "ip" : tag == Tag::user ? "user" : "api_key";
    words += tag == tag_of(part.kind) ? part.text() : fmt::format("{} (no {})", stand_in, part.text());
  }
  return digests.emplace_back(&limit, definition->digester.digest(identifier)).second;
}

/// Returns the tag of what was added: the part, or what stands in for it.
Tag Assessor::Scratch::add_part(const Part& part, Segments path) {
  Value value;
  switch (part.kind) {
    case Kind::ip:
      break;
    case Kind::global:
      value = "";
      break;
    case Kind::route:
      if (!matched.empty()) value = definition->routes[matched.back()].route.label;
      break;
    case Kind::path:
      for (auto index = matched.rbegin(); !value && index != matched.rend(); ++index) {
        value = captured(definition->routes[*index].pattern, path, part.name);
      }
      break;
    default:
      value = value_of(part, Need::counter);
  }
  if (value) {
    identifier.add(tag_of(part.kind), *value);
    return tag_of(part.kind);
  }
  if (part.kind == Kind::consumer) return add_part({identity.user ? Kind::user : Kind::api_key, {}}, path);
  identifier.add(out->client);
  return Tag::address;
}

}  // namespace penstock::policy
