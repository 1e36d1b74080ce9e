#include "penstock/limit/calendar.hpp"

#include <cctz/civil_time.h>

#include <array>

namespace penstock::limit {
namespace {

cctz::civil_day first_day(Calendar calendar, cctz::civil_day day) {
  if (calendar == Calendar::month) return cctz::civil_month(day);
  if (calendar == Calendar::week) return cctz::prev_weekday(day + 1, cctz::weekday::monday);
  return day;
}

cctz::civil_day next_first_day(Calendar calendar, cctz::civil_day first) {
  if (calendar == Calendar::month) return cctz::civil_month(first) + 1;
  return first + (calendar == Calendar::week ? 7 : 1);
}

Period calendar_period(Calendar calendar, const cctz::time_zone& zone, Time now) {
  const cctz::civil_day today(cctz::convert(std::chrono::floor<std::chrono::seconds>(now), zone));
  // A clock that is set back across midnight shows yesterday again, though today has begun.
  for (cctz::civil_day first = first_day(calendar, today);;) {
    const cctz::civil_day next = next_first_day(calendar, first);
    const Period period{cctz::convert(first, zone), cctz::convert(next, zone)};
    if (now < period.end) return period;
    first = next;
  }
}

/// Converting between zones costs more than the rest of a decision, and the answer holds for a day.
Period remembered_period(const Rule& rule, Time now) {
  struct Known {
    cctz::time_zone zone;
    Calendar calendar{};
    Period period;
  };
  thread_local std::array<Known, 16> known;
  thread_local std::size_t oldest = 0;

  for (const Known& one : known) {
    const bool holds_now = one.period.start <= now && now < one.period.end;
    if (holds_now && one.calendar == rule.calendar && one.zone == rule.zone) return one.period;
  }
  Known& slot = known[oldest++ % known.size()];
  slot = {rule.zone, rule.calendar, calendar_period(rule.calendar, rule.zone, now)};
  return slot.period;
}

}  // namespace

Period period_at(const Rule& rule, Time now) {
  if (rule.algorithm == Algorithm::quota) return remembered_period(rule, now);
  Micros elapsed = now.time_since_epoch() % rule.period;
  if (elapsed < Micros::zero()) elapsed += rule.period;
  return {now - elapsed, now - elapsed + rule.period};
}

}  // namespace penstock::limit
