#include "demand.hpp"

#include <algorithm>

namespace penstock::replay {
namespace {

constexpr std::int64_t headroom = 2;
/// A client that reaches more than this many times the next busiest starts the outliers.
constexpr std::int64_t wide_gap = 3;

template <class Measure>
Figures measure_clients(std::span<const Visit> visits, Measure measure) {
  Figures figures;
  while (!visits.empty()) {
    const auto end =
        std::ranges::find_if(visits, [&](const Visit& visit) { return visit.client != visits[0].client; });
    figures.push_back(measure(std::span(visits.begin(), end)));
    visits = {end, visits.end()};
  }
  std::ranges::sort(figures);
  return figures;
}

std::int64_t rounded_up(std::int64_t number) {
  for (std::int64_t scale = 1;; scale *= 10) {
    for (const int round : {10, 12, 15, 20, 25, 30, 40, 50, 60, 80}) {
      if (round * scale >= number) return round * scale;
    }
  }
}

}  // namespace

Figures peaks_within(std::span<const Visit> visits, Micros period) {
  return measure_clients(visits, [&](std::span<const Visit> own) {
    std::int64_t peak = 0;
    auto oldest = own.begin();
    for (auto newest = own.begin(); newest != own.end(); ++newest) {
      while (newest->time - oldest->time >= period) ++oldest;
      peak = std::max(peak, newest - oldest + 1);
    }
    return peak;
  });
}

Figures bursts_needed(std::span<const Visit> visits, std::int64_t per_minute) {
  // A token is a minute's microseconds, so that each microsecond returns exactly `per_minute`.
  constexpr std::int64_t token = Micros(std::chrono::minutes(1)).count();
  return measure_clients(visits, [&](std::span<const Visit> own) {
    std::int64_t used = 0;
    std::int64_t most = 0;
    Time last = own.front().time;
    for (const Visit& visit : own) {
      const std::int64_t pause = (visit.time - last).count();
      used = token + (pause > used / per_minute ? 0 : used - pause * per_minute);
      most = std::max(most, used);
      last = visit.time;
    }
    return (most + token - 1) / token;
  });
}

Estimate estimate(const Figures& figures, Caution caution) {
  std::size_t last_ordinary = (figures.size() - 1) * caution.surely_ordinary / 100;
  while (last_ordinary + 1 < figures.size() &&
         figures[last_ordinary + 1] <=
             std::max(caution.least / headroom, wide_gap * figures[last_ordinary])) {
    ++last_ordinary;
  }
  const std::size_t ordinary_clients = last_ordinary + 1;
  const std::int64_t ordinary = figures[last_ordinary - ordinary_clients / 100];
  const bool is_least = ordinary * headroom < caution.least;
  return {.limit = is_least ? caution.least : rounded_up(ordinary * headroom),
          .median = figures[(figures.size() - 1) / 2],
          .ordinary = ordinary,
          .highest = figures.back(),
          .outliers = figures.size() - ordinary_clients,
          .is_least = is_least};
}

}  // namespace penstock::replay
