#include "penstock/telemetry/recorder.hpp"

#include <atomic>
#include <list>
#include <mutex>

#include "access_line.hpp"
#include "penstock/telemetry/line_writer.hpp"
#include "ranking.hpp"
#include "tally.hpp"

namespace penstock::telemetry {
namespace {

constexpr std::size_t access_batch = 64 << 10;
constexpr std::size_t access_backlog = 8 << 20;

/// Only one thread writes it, so it needs no locked instruction.
void increment(std::atomic<std::uint64_t>& counter) {
  counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_release);
}

}  // namespace

struct alignas(64) Recorder::State {
  explicit State(LineWriter& writer) : access_log(writer) {}

  Tally& tally_for(const std::shared_ptr<const config::Config>& config) {
    for (auto tally = tallies.rbegin(); tally != tallies.rend(); ++tally) {
      if (tally->config() == config.get()) return *tally;
    }
    return tallies.emplace_back(config);
  }

  /// This thread's own lock. The hub takes it only to swap a pointer, which keeps a scrape exact.
  std::mutex mutex;
  std::vector<Tally> tallies;
  std::atomic<std::uint64_t> opened = 0;
  std::atomic<std::uint64_t> closed = 0;

  LineWriter& access_log;
  AccessLineFormat format;
  std::string lines;
};

Recorder::Recorder(LineWriter& access_log) : state_(std::make_unique<State>(access_log)) {}

Recorder::~Recorder() { flush(); }

void Recorder::record(const std::shared_ptr<const config::Config>& config, const Report& report) {
  if (config->settings.admin.listen) {
    const std::lock_guard lock(state_->mutex);
    state_->tally_for(config).count(report);
  }
  if (!config->settings.log.access.empty()) {
    state_->format.append(state_->lines, *config, report);
    if (state_->lines.size() >= access_batch) flush();
  }
}

void Recorder::connection_opened() { increment(state_->opened); }

void Recorder::connection_closed() { increment(state_->closed); }

void Recorder::flush() {
  if (!state_->lines.empty()) state_->access_log.submit(state_->lines);
}

struct Hub::State {
  LineWriter access_log{access_backlog};
  std::mutex mutex;
  std::list<Recorder> recorders;
  Totals totals;
  Ranking ranking;
};

Hub::Hub() : state_(std::make_unique<State>()) {}

Hub::~Hub() = default;

Recorder& Hub::add_recorder() {
  const std::lock_guard lock(state_->mutex);
  return state_->recorders.emplace_back(state_->access_log);
}

LineWriter& Hub::access_log() { return state_->access_log; }

const Totals& Hub::collect(Clock::time_point now) {
  Totals& totals = state_->totals;
  totals.connections_opened = totals.connections_closed = 0;
  totals.access_lines_dropped = state_->access_log.dropped_lines();
  state_->ranking.advance(now);

  const std::lock_guard lock(state_->mutex);
  for (Recorder& recorder : state_->recorders) {
    Recorder::State& source = *recorder.state_;
    // In this order, no more can seem closed than opened.
    totals.connections_closed += source.closed;
    totals.connections_opened += source.opened;
    std::vector<Tally> tallies;
    {
      const std::lock_guard swap_lock(source.mutex);
      tallies.swap(source.tallies);
    }
    for (const Tally& tally : tallies) {
      tally.add_to(totals);
      for (RefusedClient& client : tally.refused_clients()) state_->ranking.add(std::move(client));
    }
  }
  return totals;
}

std::vector<RefusedClient> Hub::most_refused(std::size_t count, bool shadow) const {
  return state_->ranking.top(count, shadow);
}

}  // namespace penstock::telemetry
