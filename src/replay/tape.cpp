#include "tape.hpp"

#include <boost/sort/flat_stable_sort/flat_stable_sort.hpp>

#include <bit>
#include <limits>
#include <stdexcept>
#include <tuple>

namespace penstock::replay {
namespace {

struct ChargeHead {
  std::uint32_t price : 30;
  bool digest_follows : 1;  ///< Otherwise it is that of the charge before.
  bool last : 1;
};

template <class Value>
using Words = std::array<std::uint32_t, sizeof(Value) / 4>;

template <class Value>
void put(std::deque<std::uint32_t>& words, const Value& value) {
  for (const std::uint32_t word : std::bit_cast<Words<Value>>(value)) words.push_back(word);
}

template <class Value>
Value take(std::deque<std::uint32_t>::const_iterator& at) {
  Words<Value> words;
  for (std::uint32_t& word : words) word = *at++;
  return std::bit_cast<Value>(words);
}

}  // namespace

void Tape::add(const Entry& entry, const policy::Assessment& assessment) {
  if (words_.size() > std::numeric_limits<std::uint32_t>::max()) {
    throw std::runtime_error("the requests take more than 16 GiB; replay fewer at a time");
  }
  const bool rejected = entry.rejected || assessment.step != policy::Step::admit;
  const auto charges =
      std::span(assessment.ticket.charges).first(rejected ? 0 : assessment.ticket.charges.size());
  // The log may name a consumer that the file lacks: one that was set through the admin API.
  auto name = assessment.consumer.empty() ? entry.consumer : assessment.consumer;
  if (name.empty() && !entry.peer_name.empty() && assessment.client == entry.peer) name = entry.peer_name;
  events_.push_back({
      .time = entry.time,
      .client = clients_.identify(assessment.client, name),
      .line = entry.line,
      .route = assessment.route->index,
      .details = static_cast<std::uint32_t>(words_.size()),
      .file = entry.file,
      .status = static_cast<std::uint16_t>(entry.status.value_or(0)),
      .rejected = rejected,
      .timed = entry.duration.has_value(),
      .charged = !charges.empty(),
  });
  if (entry.duration) put(words_, *entry.duration);
  for (std::size_t at = 0; at < charges.size(); ++at) {
    const limit::Charge& charge = charges[at];
    const ChargeHead head{.price = prices_.number(Price{charge.rule, charge.cost}),
                          .digest_follows = at == 0 || charge.client != charges[at - 1].client,
                          .last = at + 1 == charges.size()};
    put(words_, head);
    if (head.digest_follows) put(words_, charge.client);
  }
}

void Tape::rewind(std::span<const LogFile> files) {
  const auto place = [&](const Event& event) {
    const LogFile& file = files[event.file];
    return std::tie(file.first, file.last, event.file);
  };
  const auto earlier = [&](const Event& a, const Event& b) {
    if (a.time != b.time) return a.time < b.time;
    return a.file == b.file ? a.line < b.line : place(a) < place(b);
  };
  // Logs are nearly in order, which this sort makes use of, with little memory. It cannot take an empty
  // range.
  if (!events_.empty()) boost::sort::flat_stable_sort(events_.begin(), events_.end(), earlier);
}

Micros Tape::load(const Event& event, limit::Ticket& ticket) const {
  auto at = words_.begin() + event.details;
  const Micros duration = event.timed ? take<Micros>(at) : Micros{};
  ticket.charges.clear();
  limit::Digest client;
  for (bool more = event.charged; more;) {
    const auto head = take<ChargeHead>(at);
    if (head.digest_follows) client = take<limit::Digest>(at);
    const Price& price = prices_[head.price];
    ticket.charges.push_back({.rule = price.rule, .client = client, .cost = price.cost});
    more = !head.last;
  }
  return duration;
}

}  // namespace penstock::replay
