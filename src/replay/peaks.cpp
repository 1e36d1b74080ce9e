#include "peaks.hpp"

#include <algorithm>

namespace penstock::replay {

void Peaks::observe(const limit::Ticket& ticket, Time now) {
  for (const limit::Charge& charge : ticket.charges) {
    const limit::Rule& rule = *charge.rule;
    Limit& limit = limits_[rule.index];
    const std::uint32_t client = limit.clients.number(charge.client);
    limit.demands.resize(limit.clients.size());
    Demand& demand = limit.demands[client];

    if (rule.algorithm == limit::Algorithm::in_flight) {
      const bool took_slot = ticket.outcome == limit::Outcome::admitted && charge.verdict.allowed;
      demand.current = rule.count - charge.verdict.remaining + (took_slot ? 0 : 1);
    } else if (rule.algorithm == limit::Algorithm::fixed_window ||
               rule.algorithm == limit::Algorithm::quota) {
      if (now >= demand.window_end) {
        demand.current = 0;
        demand.window_end = now + charge.verdict.reset;
      }
      demand.current += charge.cost;
    } else {
      std::deque<Recent>& recent = limit.recent_by_period[rule.period];
      for (; !recent.empty() && recent.front().leaves <= now; recent.pop_front()) {
        limit.demands[recent.front().client].current -= recent.front().cost;
      }
      recent.push_back({now + rule.period, charge.cost, client});
      demand.current += charge.cost;
    }

    if (demand.current >= demand.highest) {
      demand.highest = demand.current;
      demand.allowance = rule.count;
    }
  }
}

std::vector<Peak> Peaks::ranking(std::size_t limit) const {
  std::vector<Peak> all;
  for (const Demand& demand : limits_[limit].demands) all.push_back({demand.highest, demand.allowance});
  std::ranges::sort(all, std::greater{},
                    [](const Peak& peak) { return std::pair(peak.demand, peak.allowance); });

  // Ranks are drawn on a logarithmic axis, so each step may be 2% longer than the last.
  std::vector<Peak> sample;
  for (std::size_t at = 0; at < all.size(); ++at) {
    at = std::min(at + at / 50, all.size() - 1);
    sample.emplace_back(all[at]).rank = at + 1;
  }
  return sample;
}

}  // namespace penstock::replay
