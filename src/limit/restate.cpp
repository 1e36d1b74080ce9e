#include "penstock/limit/restate.hpp"

#include "exact.hpp"
#include "penstock/limit/calendar.hpp"

namespace penstock::limit {
namespace {

/// When a counter that would have been whole at `whole_at` is so, once `extra` is charged at `now`.
Time whole_after_overdraft(const Rule& rule, Time whole_at, std::int64_t extra, Time now) {
  switch (shape_of(rule)) {
    case Shape::bucket: {
      const Wide refill = divide_up(Wide{extra} * rule.period.count(), rule.count);
      return std::max(whole_at, now) + Micros(at_most(refill, forever.count()));
    }
    case Shape::log:
      return now + rule.period;
    default: {
      const Period current = period_at(rule, now);
      return Window{.used = extra, .start = current.start, .end = current.end}.fresh_at(rule);
    }
  }
}

Micros reset_after_refund(const Rule& rule, const Verdict& verdict, std::int64_t refund) {
  if (verdict.remaining == rule.capacity()) return {};
  if (shape_of(rule) != Shape::bucket) return verdict.reset;
  const Wide refill = divide(Wide{refund} * rule.period.count(), rule.count);
  return verdict.reset - Micros(at_most(refill, verdict.reset.count()));
}

}  // namespace

void restate(Charge& charge, std::int64_t final_cost, Time decided, Time now) {
  const Rule& rule = *charge.rule;
  Verdict& verdict = charge.verdict;
  const std::int64_t extra = final_cost - charge.cost;
  // A turn in a queue is never refunded.
  const bool queued = rule.algorithm == Algorithm::leaky_bucket || verdict.delay > Micros::zero();
  if (extra == 0 || (extra < 0 && queued)) return;

  verdict.remaining = std::clamp<std::int64_t>(verdict.remaining - extra, 0, rule.capacity());
  verdict.reset = extra > 0 ? whole_after_overdraft(rule, decided + verdict.reset, extra, now) - decided
                            : reset_after_refund(rule, verdict, -extra);
}

}  // namespace penstock::limit
