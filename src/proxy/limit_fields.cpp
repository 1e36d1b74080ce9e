#include "limit_fields.hpp"

namespace penstock::proxy {
namespace {

/// A refusing limit comes first, by its wait; the others by what remains.
bool is_tighter(const limit::Verdict& one, const limit::Verdict& other) {
  if (one.allowed != other.allowed) return !one.allowed;
  if (!one.allowed) return one.wait > other.wait;
  return one.remaining != other.remaining ? one.remaining < other.remaining : one.reset > other.reset;
}

[[gnu::always_inline]] inline bool is_single_valued(std::string_view name, std::string_view prefix) {
  if (!istarts_with(name, prefix)) return false;
  name.remove_prefix(prefix.size());
  return iequals(name, "limit") || iequals(name, "remaining") || iequals(name, "reset") ||
         iequals(name, "used");
}

bool is_list(const Field& field) {
  return iequals(field.name, "ratelimit") || iequals(field.name, "ratelimit-policy");
}

bool names_policy(Fields upstream, std::string_view name) {
  for (const Field& field : upstream) {
    for (auto members = is_list(field) ? field.value : std::string_view(); !members.empty();) {
      auto member = take_until(members, ',');
      if (iequals(trim(take_until(member, ';'), " \t\""), name)) return true;
    }
  }
  return false;
}

bool is_public(const policy::Policy& policy, const limit::Charge& charge) {
  return charge.verdict.counted && !charge.rule->shadow && policy.limits()[charge.rule->index].headers;
}

}  // namespace

/// A request with two readings can charge one limit twice, but a name may stand only once.
bool is_shown(const policy::Policy& policy, const limit::Ticket& ticket, const limit::Charge& charge) {
  return is_public(policy, charge) && std::ranges::none_of(ticket.charges, [&](const limit::Charge& other) {
           return &other != &charge && other.rule->index == charge.rule->index && other.verdict.counted &&
                  (&other < &charge ? !is_tighter(charge.verdict, other.verdict)
                                    : is_tighter(other.verdict, charge.verdict));
         });
}

LimitFields::LimitFields(const config::Dialects& dialects, const policy::Policy& policy,
                         const limit::Ticket& ticket, Micros jitter)
    : dialects_(dialects), policy_(policy), ticket_(ticket), jitter_(jitter) {
  for (const limit::Charge& charge : ticket.charges) {
    if (is_public(policy, charge) &&
        (tightest_ == nullptr || is_tighter(charge.verdict, tightest_->verdict))) {
      tightest_ = &charge;
    }
  }
}

Micros LimitFields::until_change(const limit::Charge& charge) const {
  return charge.verdict.allowed ? charge.verdict.reset : charge.verdict.wait + jitter_;
}

std::int64_t LimitFields::seconds_until_change(const limit::Charge& charge) const {
  return charge.verdict.allowed ? whole_seconds(until_change(charge)) : retry_seconds(until_change(charge));
}

bool LimitFields::prevails(std::optional<std::string_view> upstream_remaining) const {
  const auto theirs = upstream_remaining ? parse_number<double>(*upstream_remaining) : std::nullopt;
  return !theirs || static_cast<double>(tightest_->verdict.remaining) < *theirs;
}

void LimitFields::write(http::Writer& out, Fields upstream) const {
  const bool any = tightest_ != nullptr;
  const bool ietf_06 = any && dialects_.ietf_06 && prevails(first_value(upstream, "ratelimit-remaining"));
  const bool x_ratelimit =
      any && dialects_.x_ratelimit && prevails(first_value(upstream, "x-ratelimit-remaining"));
  for (const Field& field : upstream) {
    if (ietf_06 && is_single_valued(field.name, "ratelimit-")) continue;
    if (x_ratelimit && is_single_valued(field.name, "x-ratelimit-")) continue;
    out.field(field.name, field.value);
  }
  if (any && dialects_.ietf) write_lists(out, upstream);
  if (ietf_06) {
    out.field("RateLimit-Limit", tightest_->rule->capacity());
    out.field("RateLimit-Remaining", tightest_->verdict.remaining);
    out.field("RateLimit-Reset", seconds_until_change(*tightest_));
  }
  if (x_ratelimit) {
    out.field("X-RateLimit-Limit", tightest_->rule->capacity());
    out.field("X-RateLimit-Remaining", tightest_->verdict.remaining);
    out.field("X-RateLimit-Reset", whole_seconds(ticket_.now.time_since_epoch() + until_change(*tightest_)));
  }
}

void LimitFields::write_lists(http::Writer& out, Fields upstream) const {
  const bool upstream_lists = std::ranges::any_of(upstream, is_list);
  const auto write_list = [&](const auto& field, const auto& write_parameters) {
    std::string_view opening = ": \"";
    out.text(field);
    for (const limit::Charge& charge : ticket_.charges) {
      if (!is_shown(policy_, ticket_, charge)) continue;
      out.text(std::exchange(opening, ", \""), charge.rule->name);
      if (upstream_lists && names_policy(upstream, charge.rule->name)) out.text(".proxy");
      write_parameters(charge);
    }
    out.text("\r\n");
  };
  write_list("RateLimit-Policy", [&](const limit::Charge& charge) {
    out.text("\";q=", charge.rule->count);
    if (charge.rule->algorithm == limit::Algorithm::in_flight) {
      out.text(";qu=\"concurrent-requests\"");
    } else {
      out.text(";w=", retry_seconds(charge.verdict.window));
    }
  });
  write_list("RateLimit", [&](const limit::Charge& charge) {
    const std::int64_t remaining = charge.verdict.remaining;
    const std::int64_t seconds = seconds_until_change(charge);
    out.text("\";a=", remaining, ";w=", seconds, ";r=", remaining, ";t=", seconds);
  });
}

}  // namespace penstock::proxy
