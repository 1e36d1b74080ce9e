#include "exact.hpp"
#include "penstock/limit/calendar.hpp"

namespace penstock::limit {
namespace {

bool slides(const Rule& rule) { return rule.algorithm == Algorithm::sliding_window; }

}  // namespace

bool Window::advance(const Rule& rule, Time now) {
  if (!slides(rule)) previous = 0;
  const bool in_use = used > 0 || previous > 0;
  if (in_use && now < start) return false;  // The clock stepped back.

  const Period current = period_at(rule, now);
  if (in_use && current == Period{start, end}) return false;

  const bool live = in_use && now < fresh_at(rule);
  if (live && at >= current.start) {  // The period changed, and the charges lie within the new one.
    if (start > current.start) used = add_used(used, previous);
    previous = 0;
  } else if (live && slides(rule) && at >= current.start - rule.period) {
    previous = used;
    used = 0;
    at = current.start;
  } else {
    *this = {.at = current.start};
  }
  start = current.start;
  end = current.end;
  return in_use;
}

std::int64_t Window::room(const Rule& rule, Time now) const {
  if (previous == 0) return rule.count - used;
  const Micros overlap = end - std::max(now, start);
  const Wide weight = divide_up(Wide{previous} * overlap.count(), (end - start).count());
  return rule.count - used - at_most(weight, previous);
}

void Window::spend(const Rule& /*rule*/, std::int64_t amount, Time now) {
  at = std::max(at, now);
  if (used == 0 && previous == 0) born = at;
  used = add_used(used, amount);
}

void Window::refund(const Rule& /*rule*/, const Receipt& receipt, std::int64_t /*cost*/,
                    std::int64_t amount) {
  if (receipt.at < born || receipt.at < start - (end - start)) return;
  std::int64_t& charged = receipt.at >= start ? used : previous;
  charged -= std::min(charged, amount);
}

Micros Window::wait(const Rule& rule, std::int64_t cost, Time now) const {
  if (!slides(rule) || cost > rule.count) return end - now;

  const Micros length = end - start;
  const bool in_this_window = used + cost <= rule.count;
  const std::int64_t fading = in_this_window ? previous : used;
  const std::int64_t allowance = rule.count - cost - (in_this_window ? used : 0);
  const Micros overlap(at_most(divide(Wide{allowance} * length.count(), fading), length.count()));
  return (in_this_window ? end : end + length) - overlap - now;
}

Time Window::fresh_at(const Rule& rule) const {
  if (used == 0) return previous == 0 ? Time{} : end;
  return slides(rule) ? end + (end - start) : end;
}

}  // namespace penstock::limit
