#include "penstock/replay/simulation.hpp"

#include <fmt/compile.h>

#include <algorithm>
#include <queue>

#include "evidence.hpp"
#include "peaks.hpp"
#include "penstock/limit/table.hpp"
#include "progress.hpp"
#include "tally.hpp"
#include "wording.hpp"

namespace penstock::replay {
namespace {

/// Decides requests in time order, and ends each admitted one when its logged duration is over.
class Limiter {
 public:
  Limiter(const policy::Policy& policy, std::size_t max_keys) : policy_(policy), table_(max_keys) {}

  void decide(const Event& event, Micros duration, limit::Ticket& ticket) {
    for (; !running_.empty() && running_.top().ends <= event.time; running_.pop()) {
      table_.settle(running_.top().charge, running_.top().final_cost, running_.top().ends);
    }
    table_.admit(ticket, event.time);
    if (ticket.outcome != limit::Outcome::admitted) return;
    const Time ends = event.time + std::max(duration, ticket.delay);
    const auto status = event.status != 0 ? std::optional<int>(event.status) : std::nullopt;
    for (const limit::Charge& charge : ticket.charges) {
      if (!charge.verdict.allowed || !needs_settling(charge)) continue;
      running_.push(
          {ends, policy_.limits()[charge.rule->index].terms.final_cost(charge, status, {}), charge});
    }
  }

  [[nodiscard]] std::uint64_t evicted() const { return table_.stats().evicted; }

 private:
  struct Running {
    Time ends;
    std::int64_t final_cost;
    limit::Charge charge;

    bool operator>(const Running& other) const { return ends > other.ends; }
  };

  const policy::Policy& policy_;
  limit::Table table_;
  std::priority_queue<Running, std::vector<Running>, std::greater<>> running_;
};

void append_refusers(std::string& out, const limit::Ticket& ticket, bool shadow) {
  bool any = false;
  for (const limit::Charge& charge : ticket.charges) {
    if (charge.verdict.allowed || charge.rule->shadow != shadow) continue;
    out += std::exchange(any, true) ? "," : shadow ? R"(,"shadow_refused_by":[)" : R"(,"refused_by":[)";
    append_json_string(out, charge.rule->name);
  }
  if (any) out += ']';
}

/// As X-RateLimit-Remaining has it: of the refusing limit with the longest wait, else the least.
std::optional<std::int64_t> remaining_of(const limit::Ticket& ticket) {
  const limit::Verdict* tightest = nullptr;
  const auto tightness = [](const limit::Verdict& verdict) {
    return std::tuple(!verdict.allowed, verdict.allowed ? Micros{} : verdict.wait, -verdict.remaining);
  };
  for (const limit::Charge& charge : ticket.charges) {
    if (charge.rule->shadow) continue;
    if (tightest == nullptr || tightness(charge.verdict) > tightness(*tightest)) tightest = &charge.verdict;
  }
  return tightest != nullptr ? std::optional(tightest->remaining) : std::nullopt;
}

void write_decision(std::string& out, const Reading& reading, const Event& event,
                    const limit::Ticket& ticket) {
  const bool refused = ticket.outcome != limit::Outcome::admitted;
  const auto remaining = remaining_of(ticket);
  out = fmt::format(FMT_COMPILE(R"({{"line":{},"allowed":{},"remaining":{},"retry_after":{},"delay":{})"),
                    event.line, !refused && !event.rejected, remaining ? std::to_string(*remaining) : "null",
                    refused ? whole_seconds(ticket.wait) : 0,
                    refused ? 0 : std::chrono::duration<double>(ticket.delay).count());
  append_refusers(out, ticket, false);
  append_refusers(out, ticket, true);
  if (event.rejected) out += R"(,"rejected":true)";
  if (reading.files.size() > 1) {
    out += R"(,"file":)";
    append_json_string(out, reading.files[event.file].name);
  }
  out += "}\n";
}

std::vector<std::string> notes_on(const Reading& reading, std::uint64_t evicted) {
  std::vector<std::string> notes;
  for (const LogFile& file : reading.files) {
    if (file.requests == 0) notes.push_back(printable(file.name) + " is empty.");
  }
  if (evicted > 0) {
    notes.push_back(fmt::format("The table forgot {} for lack of room, as the proxy would; raise max_keys.",
                                counted(evicted, "counter")));
  }
  return notes;
}

}  // namespace

struct Simulation::State {
  explicit State(const config::Config& config) : settings(config.settings), policy(*config.policy) {}

  /// Redis has no `max_keys`, so then nothing may be forgotten.
  [[nodiscard]] std::size_t max_keys() const {
    if (settings.store.kind == config::Store::Kind::memory) return settings.max_keys;
    return std::max(settings.max_keys, 2 * tape.length());
  }

  const config::Settings& settings;
  const policy::Policy& policy;
  policy::Assessor assessor;
  policy::Assessment assessment;
  Evidence evidence{policy};
  Tape tape;
};

Simulation::Simulation(const config::Config& config) : state_(std::make_unique<State>(config)) {}

Simulation::~Simulation() = default;

void Simulation::add(const Entry& entry) {
  // An assessment does not depend on earlier requests, so it need not wait for the sorting.
  const policy::Request request{.method = entry.method,
                                .target = entry.target,
                                .host = entry.host,
                                .fields = entry.fields,
                                .peer = entry.peer,
                                .now = entry.time,
                                .body = "",
                                .logged_consumer = entry.consumer,
                                .logged_plan = entry.plan};
  state_->assessor.assess(state_->policy, request, state_->assessment);
  state_->evidence.weigh(entry, state_->assessment);
  state_->tape.add(entry, state_->assessment);
}

Report Simulation::run(Reading reading, const Options& options) && {
  Tape& tape = state_->tape;
  Progress progress("Deciding", tape.events().size());
  tape.rewind(reading.files);
  Limiter limiter(state_->policy, state_->max_keys());
  Tally tally(state_->policy, tape);
  Peaks peaks(state_->policy.limits().size());
  limit::Ticket ticket;
  std::string decision;
  std::uint64_t done = 0;
  for (const Event& event : tape.events()) {
    const Micros duration = tape.load(event, ticket);
    limiter.decide(event, duration, ticket);
    tally.count(event, ticket);
    if (options.peaks) peaks.observe(ticket, event.time);
    if (options.on_decision) {
      write_decision(decision, reading, event, ticket);
      options.on_decision(decision);
    } else if (++done % Progress::lines_per_update == 0) {
      progress.show(done);
    }
  }

  Report report = std::move(tally).finish();
  state_->evidence.find_lacks(report.limits);
  for (std::size_t index = 0; index < report.limits.size(); ++index)
    report.limits[index].peaks = peaks.ranking(index);
  report.notes = notes_on(reading, limiter.evicted());
  report.reading = std::move(reading);
  return report;
}

}  // namespace penstock::replay
