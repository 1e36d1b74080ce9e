#include "request.hpp"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <boost/url/pct_string_view.hpp>
#include <map>

#include "penstock/policy/consumers.hpp"
#include "penstock/policy/definition.hpp"

namespace penstock::admin {
namespace {

auto sha256(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), hash.data());
  return hash;
}

/// Comparing digests hides the secret's length as well.
bool equal_in_constant_time(std::string_view a, std::string_view b) {
  return CRYPTO_memcmp(sha256(a).data(), sha256(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

std::string decode(std::string_view text, bool plus_is_space) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  if (!encoded) throw Refusal(400, "The URL has a broken percent-escape; write a % as %25.");
  boost::urls::encoding_opts options;
  options.space_as_plus = plus_is_space;
  return encoded->decode(options);
}

struct Query : policy::UsageQuery {
  std::string digest;
  std::string consumer;
};

Query read_query(std::string_view text) {
  Query query;
  const std::map<std::string, std::string*> singles{{"limit", &query.limit},
                                                    {"as", &query.as},
                                                    {"plan", &query.plan},
                                                    {"digest", &query.digest},
                                                    {"consumer", &query.consumer}};
  while (!text.empty()) {
    std::string_view value = take_until(text, '&');
    if (value.empty()) continue;
    const std::string name = decode(take_until(value, '='), true);
    const auto single = singles.find(name);
    if (name == "key") {
      query.keys.push_back(decode(value, true));
    } else if (single == singles.end()) {
      // An unknown name is not repeated, as it may be the rest of a key with a bare & in it.
      throw Refusal(400, "A parameter is unknown; there are limit, key, as, plan, digest and consumer.");
    } else if (!std::exchange(*single->second, decode(value, true)).empty()) {
      throw Refusal(400, fmt::format("{} is given twice.", name));
    }
  }
  return query;
}

limit::Charge counter_of_digest(const policy::Policy& policy, std::uint32_t limit, const Query& query) {
  limit::Charge charge{.cost = 0};
  const auto bytes = decode_base64(query.digest);
  if (!bytes || bytes->size() != charge.client.bytes.size()) {
    throw Refusal(400, "digest must be 22 characters, as the access log's clients shows it.");
  }
  std::ranges::copy(*bytes, charge.client.bytes.begin());

  const policy::Consumer* consumer = policy.consumer_named(query.consumer);
  if (consumer == nullptr && !query.consumer.empty()) throw Refusal(404, "consumer names no consumer.");
  auto plan = policy.definition().plan_named(query.plan);
  if (!plan && !query.plan.empty()) throw Refusal(400, "plan names no plan of the configuration.");
  if (!plan && consumer != nullptr) plan = consumer->plan;
  charge.rule = policy.rule(limit, plan.value_or(0), consumer);
  return charge;
}

}  // namespace

void require_token(Fields fields, std::string_view token) {
  if (token.empty()) throw Refusal(404, "The API is off, because admin.token is not set.");
  std::string_view credentials = first_value(fields, "Authorization").value_or("");
  const bool bearer = iequals(take_until(credentials, ' '), "Bearer");
  if (!bearer || !equal_in_constant_time(trim(credentials), token)) {
    throw Refusal(401, "The admin token is missing or wrong.", "WWW-Authenticate", "Bearer");
  }
}

void require_method(const http::SimpleRequest& request, std::string_view allowed) {
  const std::string_view method = request.method == "HEAD" ? "GET" : request.method;
  for (std::string_view rest = allowed; !rest.empty();) {
    if (trim(take_until(rest, ',')) == method) return;
  }
  throw Refusal(405, fmt::format("Use {}.", allowed), "Allow", allowed);
}

std::string decode_segment(std::string_view text) { return decode(text, false); }

limit::Charge counter_named(const policy::Policy& policy, std::string_view text) {
  const Query query = read_query(text);
  const auto limit = policy.definition().limit_named(query.limit);
  if (!limit) {
    std::vector<std::string_view> names;
    for (const policy::Limit& known : policy.limits()) names.push_back(known.name);
    throw Refusal(query.limit.empty() ? 400 : 404,
                  fmt::format("limit must be one of: {}.", fmt::join(names, ", ")));
  }
  if (!query.digest.empty()) {
    if (!query.keys.empty()) throw Refusal(400, "Give key or digest, not both.");
    return counter_of_digest(policy, *limit, query);
  }
  if (!query.consumer.empty()) throw Refusal(400, "consumer goes with digest; otherwise name it in key.");
  try {
    return policy::find_counter(policy, query);
  } catch (const std::invalid_argument& fault) {
    throw Refusal(400, fault.what());
  }
}

}  // namespace penstock::admin
