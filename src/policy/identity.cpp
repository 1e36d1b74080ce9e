#include "identity.hpp"

#include "penstock/policy/trace.hpp"

namespace penstock::policy {
namespace {

void note(Trace* trace, std::string Trace::* topic, std::string_view reason) {
  if (trace != nullptr) trace->*topic = reason;
}

bool looks_like_jwt(std::string_view token) {
  return token.starts_with("ey") && std::ranges::count(token, '.') == 2;
}

/// APIs put the key in the user name (`KEY:`) or in the password (`api:KEY`).
std::optional<KeyHash> basic_key(const Policy& policy, std::string_view encoded) {
  const auto decoded = decode_base64(encoded);
  if (!decoded) return hash_key(encoded);
  std::string_view password = *decoded;
  const auto user = take_until(password, ':');
  if (user.empty() && password.empty()) return std::nullopt;
  const KeyHash first = hash_key(user);
  if (password.empty() || policy.consumer_with_key(first) != nullptr) return first;
  const KeyHash second = hash_key(password);
  return user.empty() || policy.consumer_with_key(second) != nullptr ? second : first;
}

std::optional<KeyHash> presented_key(const Policy& policy, RequestReader& reader) {
  const Definition& definition = policy.definition();
  const KeySource& source = *definition.api_key;
  std::optional<KeyHash> key;
  const auto take = [&](const std::optional<KeyHash>& found) {
    if (key && found && *key != *found) reader.reject(400, "The request carries two different API keys.");
    if (found) key = found;
  };
  const auto hashed = [](Value text) { return text ? std::optional(hash_key(*text)) : std::nullopt; };

  if (!source.header.empty()) take(hashed(reader.header(source.header)));
  if (!source.query.empty()) take(hashed(reader.query(source.query)));
  if (const Value token = source.bearer ? reader.credentials("Bearer") : std::nullopt) {
    // Where keys and users' tokens share the scheme, a token is no key unless it is listed as one.
    const bool is_users = policy.jwt() && !definition.user->token && looks_like_jwt(*token);
    if (const KeyHash hash = hash_key(*token); !is_users || policy.consumer_with_key(hash) != nullptr)
      take(hash);
  }
  if (const Value encoded = source.basic ? reader.credentials("Basic") : std::nullopt) {
    take(basic_key(policy, *encoded));
  }
  return key;
}

void find_key(const Policy& policy, RequestReader& reader, Identity& identity, Trace* trace) {
  identity.key = presented_key(policy, reader);
  if (!identity.key) return note(trace, &Trace::api_key, "none sent");
  identity.consumer = policy.consumer_with_key(*identity.key);
  if (identity.consumer != nullptr) {
    note(trace, &Trace::consumer, "found by its API key");
    return note(trace, &Trace::api_key, "listed");
  }
  switch (policy.definition().api_key->unlisted) {
    case KeySource::Unlisted::separate:
      return note(trace, &Trace::api_key, "not listed, and counted for itself (unlisted: separate)");
    case KeySource::Unlisted::by_ip:
      identity.key.reset();
      return note(trace, &Trace::api_key, "not listed, so ignored (unlisted: by_ip)");
    case KeySource::Unlisted::reject:
      reader.reject(401, "The API key is not known.");
      return note(trace, &Trace::api_key, "not listed (unlisted: reject)");
  }
}

std::uint32_t choose_plan(const Definition& definition, const Identity& identity, Trace* trace) {
  if (identity.consumer != nullptr && identity.consumer->plan) {
    note(trace, &Trace::plan, "the consumer's");
    return *identity.consumer->plan;
  }
  if (identity.claims != nullptr && !definition.user->plan_claim.empty()) {
    if (const auto plan =
            definition.plan_named(identity.claims->find(definition.user->plan_claim).value_or(""))) {
      note(trace, &Trace::plan, "from the token's claim");
      return *plan;
    }
  }
  const bool known = identity.consumer != nullptr || identity.user || identity.key;
  note(trace, &Trace::plan, known ? "the default" : "for clients known only by address");
  return known ? 0 : definition.anonymous_plan;
}

}  // namespace

Identity IdentityFinder::find(const Policy& policy, const Request& request, const Address& client,
                              RequestReader& reader, Trace* trace) {
  const Definition& definition = policy.definition();
  Identity identity;
  if (!request.logged_consumer.empty()) identity.consumer = policy.consumer_named(request.logged_consumer);
  if (definition.api_key) find_key(policy, reader, identity, trace);
  if (definition.user) find_user(*definition.user, request, reader, identity, trace);
  if (identity.consumer == nullptr && policy.has_consumers()) {
    if (identity.user) identity.consumer = policy.consumer_with_user(*identity.user);
    note(trace, &Trace::consumer,
         identity.consumer != nullptr ? "found by its user" : "found by its address");
    if (identity.consumer == nullptr) identity.consumer = policy.consumer_at(client);
  }
  identity.plan = choose_plan(definition, identity, trace);
  if (!request.logged_plan.empty() && (identity.consumer == nullptr || !identity.consumer->plan)) {
    identity.plan = definition.plan_named(request.logged_plan).value_or(identity.plan);
  }
  return identity;
}

void IdentityFinder::find_user(const UserSource& source, const Request& request, RequestReader& reader,
                               Identity& identity, Trace* trace) {
  std::string_view absence = "none sent";
  if (source.jwt) {
    const Value token =
        source.token ? reader.read(*source.token, RequestReader::Need::value) : reader.credentials("Bearer");
    if (token) {
      identity.claims = tokens_.verify(*source.jwt, token->substr(token->rfind(' ') + 1), request.now);
      absence = identity.claims != nullptr ? "none: the token is valid, but lacks the claim" : tokens_.flaw();
    }
    if (identity.claims != nullptr) identity.user = identity.claims->find(source.claim);
    if (identity.user == "") identity.user.reset();
  } else if (any_contains(source.from, request.peer)) {
    identity.user = reader.header(source.header);
  } else {
    absence = "none: the peer is not among identity.user.from";
  }
  note(trace, &Trace::user, identity.user.value_or(absence));
}

}  // namespace penstock::policy
