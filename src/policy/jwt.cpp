#include "penstock/policy/jwt.hpp"

#include <boost/json/serialize.hpp>

#include <array>
#include <atomic>
#include <mutex>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "jwt_keys.hpp"
#include "penstock/base/text.hpp"

namespace penstock::policy {
namespace {

namespace json = boost::json;

constexpr std::size_t max_token_size = std::size_t{32} << 10;
constexpr std::size_t default_cache_bytes = std::size_t{64} << 20;

struct KeySet {
  std::vector<jwt::Key> keys;
  std::string jwks;
};

/// A token whose signature, issuer and audience hold.
struct Verified {
  Claims claims;
  Time from = Time::min();
  Time until = Time::max();
};

/// One spelling only, so that a token cannot be respelled into many entries of the cache.
std::optional<std::string> decode_segment(std::string_view segment) {
  auto bytes = decode_base64(segment);
  std::string canonical;
  if (bytes) append_base64url(canonical, *bytes);
  // Amazon's load balancer pads its tokens.
  if (segment.ends_with('=')) canonical.append((4 - canonical.size() % 4) % 4, '=');
  return canonical == segment ? bytes : std::nullopt;
}

std::optional<json::object> decode_object(std::string_view segment) {
  return jwt::parse_object(decode_segment(segment).value_or(""));
}

/// Leaves `time` alone if the claim is absent. False if it is no number.
bool read_time(const json::object& payload, std::string_view name, Micros shift, Time& time) {
  constexpr double far = 1e12;  // Seconds that still fit in Micros.
  const json::value* claim = payload.if_contains(name);
  if (claim == nullptr) return true;
  if (!claim->is_number()) return false;
  const std::chrono::duration<double> seconds(std::clamp(claim->to_number<double>(), -far, far));
  time = Time(std::chrono::round<Micros>(seconds)) + shift;
  return true;
}

Claims to_claims(std::string key, const json::value& value) {
  Claims claims{.key = std::move(key)};
  if (const auto* object = value.if_object()) {
    claims.members.reserve(object->size());
    for (const auto& member : *object) claims.members.push_back(to_claims(member.key(), member.value()));
  } else if (const auto* array = value.if_array()) {
    claims.members.reserve(array->size());
    for (const auto& item : *array)
      claims.members.push_back(to_claims(std::to_string(claims.members.size()), item));
  } else if (value.is_string()) {
    claims.text = std::string_view(value.get_string());
  } else if (value.is_double()) {
    std::array<char, 32> digits{};
    claims.text.emplace(digits.data(), std::to_chars(digits.begin(), digits.end(), value.get_double()).ptr);
  } else if (!value.is_null()) {
    claims.text = json::serialize(value);
  }
  return claims;
}

std::size_t bytes_of(const Claims& claims) {
  std::size_t bytes = sizeof(Claims) + claims.key.size() + (claims.text ? claims.text->size() : 0);
  for (const Claims& member : claims.members) bytes += bytes_of(member);
  return bytes;
}

/// Only signed tokens are stored, so the end of the signature spreads them as well as the whole would.
struct SignatureHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view token) const {
    return std::hash<std::string_view>{}(
        token.substr(token.size() - std::min<std::size_t>(token.size(), 32)));
  }
};

}  // namespace

std::optional<std::string_view> Claims::find(std::string_view name) const {
  // A whole name comes first, since namespaced claims are URLs with dots of their own.
  for (const Claims& member : members) {
    if (member.key == name) return member.text;
  }
  for (const Claims& member : members) {
    if (name.starts_with(member.key) && name[member.key.size()] == '.') {
      if (const auto found = member.find(name.substr(member.key.size() + 1))) return found;
    }
  }
  return std::nullopt;
}

struct JwtVerifier::State {
  JwtOptions options;
  /// Changes with the keys, and is never the same for two verifiers: what a cache's entries are good for.
  std::atomic<std::uint64_t> edition;
  std::atomic<bool> unknown_key;
  std::mutex mutex;
  std::shared_ptr<const KeySet> guarded_keys;

  std::shared_ptr<const KeySet> keys() {
    const std::lock_guard lock(mutex);
    return guarded_keys;
  }

  void install(KeySet keys) {
    static std::atomic<std::uint64_t> editions;
    const std::lock_guard lock(mutex);
    guarded_keys = std::make_shared<const KeySet>(std::move(keys));
    edition = ++editions;
  }

  bool is_signed(const KeySet& set, const json::object& header, std::string_view message,
                 std::string_view signature) {
    const auto id = jwt::string_member(header, "kid");
    const auto algorithm = jwt::string_member(header, "alg");
    bool known = false;
    for (const jwt::Key& key : set.keys) {
      if (!id.empty() && !key.id.empty() && key.id != id) continue;
      if (key.verifies(algorithm, message, signature)) return true;
      known = known || (!id.empty() && key.id == id);
    }
    if (!known && !options.jwks_url.empty()) unknown_key = true;
    return false;
  }

  [[nodiscard]] bool is_our_audience(const json::object& payload) const {
    return options.audiences.empty() ||
           std::ranges::any_of(options.audiences, [&](const std::string& audience) {
             return jwt::member_lists(payload, "aud", audience);
           });
  }

  /// Fills in `verified`, or returns why it cannot.
  std::string_view check(const KeySet& set, std::string_view token, Verified& verified) {
    constexpr std::string_view malformed = "none: the token is not a well-formed JWT";
    if (token.size() > max_token_size) return "none: the token is longer than 32 KiB";
    if (std::ranges::count(token, '.') != 2) return malformed;
    const auto message = token.substr(0, token.rfind('.'));
    const auto header = decode_object(take_until(token, '.'));
    const auto encoded_payload = take_until(token, '.');
    const auto signature = decode_segment(token);
    if (!header || !signature) return malformed;
    if (header->contains("crit")) return "none: the token has a critical extension, and none is understood";
    if (!is_signed(set, *header, message, *signature)) return "none: the token's signature fits no key";

    auto payload = decode_object(encoded_payload);
    if (!payload || !read_time(*payload, "nbf", -options.leeway, verified.from) ||
        !read_time(*payload, "exp", options.leeway, verified.until)) {
      return malformed;
    }
    if (!options.issuer.empty() && jwt::string_member(*payload, "iss") != options.issuer) {
      return "none: the token is from another issuer";
    }
    if (!is_our_audience(*payload)) return "none: the token is for another audience";
    verified.claims = to_claims("", std::move(*payload));
    return {};
  }
};

JwtVerifier::JwtVerifier(JwtOptions options) : state_(std::make_unique<State>()) {
  if (!options.secret.empty() + !options.public_key.empty() + !options.jwks_url.empty() != 1) {
    throw std::invalid_argument("a JWT is checked in one way; give one of secret, public_key and jwks_url");
  }
  KeySet set;
  if (!options.secret.empty()) set.keys = jwt::keys_from_secret(options.secret);
  if (!options.public_key.empty()) set.keys = jwt::keys_from_pem(options.public_key);
  state_->options = std::move(options);
  state_->install(std::move(set));
}

JwtVerifier::~JwtVerifier() = default;

const JwtOptions& JwtVerifier::options() const { return state_->options; }

void JwtVerifier::replace_keys(std::string_view jwks) {
  // Most refreshes bring the same document, and must not empty the caches.
  if (!jwks.empty() && jwks == state_->keys()->jwks) return;
  state_->install({jwt::keys_from_jwks(jwks), std::string(jwks)});
}

std::string JwtVerifier::jwks() const { return state_->keys()->jwks; }

bool JwtVerifier::take_unknown_key() { return state_->unknown_key.exchange(false); }

/// Two generations: when the young one is full it becomes the old one, and a token that returns moves back.
struct JwtCache::Entries {
  using Generation = std::unordered_map<std::string, Verified, SignatureHash, std::equal_to<>>;

  std::size_t max_bytes = 0;
  std::uint64_t misses = 0;
  std::uint64_t edition = 0;
  std::shared_ptr<const KeySet> keys;
  Generation young;
  Generation old;
  std::size_t young_bytes = 0;
  std::string_view flaw;

  const Verified* find(JwtVerifier::State& verifier, std::string_view token) {
    if (const auto found = young.find(token); found != young.end()) return &found->second;
    if (const auto found = old.find(token); found != old.end()) {
      return keep(token, std::move(old.extract(found).mapped()));
    }
    ++misses;
    Verified verified;
    flaw = verifier.check(*keys, token, verified);
    return flaw.empty() ? keep(token, std::move(verified)) : nullptr;
  }

  const Verified* keep(std::string_view token, Verified verified) {
    const std::size_t bytes = sizeof(Generation::value_type) + token.size() + bytes_of(verified.claims);
    if (young_bytes + bytes > max_bytes / 2) {
      old = std::exchange(young, {});
      young_bytes = 0;
    }
    young_bytes += bytes;
    return &young.emplace(token, std::move(verified)).first->second;
  }
};

JwtCache::JwtCache(std::size_t max_bytes) : entries_(std::make_unique<Entries>()) {
  entries_->max_bytes = max_bytes;
}

JwtCache::JwtCache() : JwtCache(default_cache_bytes) {}

JwtCache::~JwtCache() = default;

const Claims* JwtCache::verify(const JwtVerifier& verifier, std::string_view token, Time now) {
  JwtVerifier::State& state = *verifier.state_;
  if (const std::uint64_t edition = state.edition; edition != entries_->edition) {
    *entries_ = {.max_bytes = entries_->max_bytes,
                 .misses = entries_->misses,
                 .edition = edition,
                 .keys = state.keys()};
  }
  const Verified* verified = entries_->find(state, token);
  if (verified == nullptr) return nullptr;
  if (verified->from <= now && now < verified->until) return &verified->claims;
  entries_->flaw = now < verified->from ? "none: the token is not valid yet" : "none: the token has expired";
  return nullptr;
}

std::string_view JwtCache::flaw() const { return entries_->flaw; }

std::uint64_t JwtCache::misses() const { return entries_->misses; }

}  // namespace penstock::policy
