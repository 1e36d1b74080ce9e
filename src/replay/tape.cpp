#include "tape.hpp"

#include <boost/sort/pdqsort/pdqsort.hpp>

#include <limits>
#include <stdexcept>
#include <tuple>

namespace penstock::replay {
namespace {

/// Durations count in microseconds up to this, about 36 minutes, and in milliseconds beyond.
constexpr std::int64_t fine_durations = std::int64_t{1} << 31;
constexpr std::int64_t most_in_32_bits = std::numeric_limits<std::uint32_t>::max();

std::uint32_t pack(Micros duration) {
  const std::int64_t coarse = std::max<std::int64_t>(duration.count() - fine_durations, 0) / 1000;
  return static_cast<std::uint32_t>(
      std::min(std::min(duration.count(), fine_durations) + coarse, most_in_32_bits));
}

}  // namespace

Micros Tape::duration_of(const Event& event) {
  return Micros(event.duration + std::max<std::int64_t>(event.duration - fine_durations, 0) * 999);
}

void Tape::add(const Entry& entry, const policy::Assessment& assessment) {
  const bool rejected = entry.rejected || assessment.step != policy::Step::admit;
  const auto charges =
      std::span(assessment.ticket.charges).first(rejected ? 0 : assessment.ticket.charges.size());
  if (charges_.size() + charges.size() > most_in_32_bits) {
    throw std::runtime_error("the logs make more than 4 billion charges; replay fewer at a time");
  }
  // The log may name a consumer that the file lacks: one that was set through the admin API.
  auto name = assessment.consumer.empty() ? entry.consumer : assessment.consumer;
  if (name.empty() && assessment.client == entry.peer) name = entry.peer_name;
  events_.push_back({
      .time = entry.time,
      .line = entry.line,
      .client = clients_.number(assessment.client, name),
      .route = assessment.route->index,
      .first_charge = static_cast<std::uint32_t>(charges_.size()),
      .duration = pack(entry.duration.value_or(Micros{})),
      .file = entry.file,
      .charges = static_cast<std::uint16_t>(charges.size()),
      .status = static_cast<std::uint16_t>(entry.status.value_or(0)),
      .rejected = rejected,
  });
  for (const limit::Charge& charge : charges) {
    charges_.push_back({prices_.number(Price{charge.rule, charge.cost}), digests_.number(charge.client)});
  }
}

void Tape::rewind(std::span<const LogFile> files) {
  digests_.close();
  clients_.close();
  const auto place = [&](const Event& event) {
    const LogFile& file = files[event.file];
    return std::tie(file.first, file.last, event.file);
  };
  boost::sort::pdqsort(events_.begin(), events_.end(), [&](const Event& a, const Event& b) {
    if (a.time != b.time) return a.time < b.time;
    return a.file == b.file ? a.line < b.line : place(a) < place(b);
  });
}

void Tape::load(const Event& event, limit::Ticket& ticket) const {
  ticket.charges.clear();
  for (std::size_t at = event.first_charge; ticket.charges.size() < event.charges; ++at) {
    const PackedCharge& packed = charges_[at];
    const Price& price = prices_[packed.price];
    ticket.charges.push_back({.rule = price.rule, .client = digests_[packed.digest], .cost = price.cost});
  }
}

}  // namespace penstock::replay
