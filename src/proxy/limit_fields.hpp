#pragma once

#include "penstock/config/settings.hpp"
#include "penstock/http/writer.hpp"
#include "penstock/policy/policy.hpp"

namespace penstock::proxy {

/// Whether clients may learn of this charge's limit.
bool is_shown(const policy::Policy& policy, const limit::Ticket& ticket, const limit::Charge& charge);

/// What to wait, as Retry-After states it.
inline std::int64_t retry_seconds(Micros wait) { return std::max<std::int64_t>(whole_seconds(wait), 1); }

/// Writes what a ticket's verdicts say, in the configured dialects.
class LimitFields {
 public:
  /// `jitter` lengthens the waits of a refusal.
  LimitFields(const config::Dialects& dialects, const policy::Policy& policy, const limit::Ticket& ticket,
              Micros jitter = {});

  /// Writes the upstream's fields and ours. Of two sets of single-valued fields, only the stricter goes out.
  void write(http::Writer& out, Fields upstream = {}) const;

 private:
  [[nodiscard]] Micros until_change(const limit::Charge& charge) const;
  [[nodiscard]] std::int64_t seconds_until_change(const limit::Charge& charge) const;
  [[nodiscard]] bool prevails(std::optional<std::string_view> upstream_remaining) const;
  void write_lists(http::Writer& out, Fields upstream) const;

  const config::Dialects& dialects_;
  const policy::Policy& policy_;
  const limit::Ticket& ticket_;
  Micros jitter_;
  const limit::Charge* tightest_ = nullptr;
};

}  // namespace penstock::proxy
