#include "lane.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "penstock/store/format.hpp"

namespace penstock::store {
namespace {

using namespace std::chrono_literals;
using Kind = config::Store::Kind;
using redis::Directory;
using redis::Failure;
using redis::Reply;
using redis::Trouble;

/// A script blocks Redis: this many keys take it about a millisecond.
constexpr std::size_t most_items_a_call = 256;
constexpr std::size_t most_jobs_a_round = 2048;
constexpr std::uint8_t most_attempts = 8;
/// A call costs Redis as much as a dozen keys, so under load the work that is ready goes first and adds to
/// it.
constexpr int gathering_rounds = 4;

constexpr Micros heartbeat = 1s;
constexpr Micros probe_interval = 200ms;
/// No request waits for a probe during an outage, so a distant server gets time for its handshakes.
constexpr Micros patient_connect = 1s;
/// After a shorter rest than this, to ask the kernel whether the connection still stands is not worth a call.
constexpr Micros short_rest = 2ms;

std::string server_name(const Directory& directory, Directory::Node node, Kind kind) {
  if (node != Directory::nobody) return directory.address(node).text();
  return kind == Kind::sentinel ? "the sentinels' primary" : "the Cluster";
}

bool may_share_call(const Job& a, const Job& b) { return a.slot == b.slot && !a.alone && !b.alone; }

}  // namespace

Lane::Lane(Router& router, Directory::Node node)
    : router_(router),
      settings_(router.shared_.settings),
      node_(node),
      health_(router.shared_.health_of(server_name(router.directory_, node, settings_.kind))),
      work_(router.loop_),
      pump_(pump()) {}

void Lane::submit(JobPtr job) {
  if (!is_available()) {
    // Only an operator's call shows the cause, and it takes a lock.
    const auto status = job->op == Op::admit || job->detached ? std::nullopt : health_.status();
    return router_.finish(std::move(job), Job::Status::not_applied, status ? status->cause : "");
  }
  queue_.push_back(std::move(job));
  work_.notify();
}

net::Task<> Lane::pump() {
  co_await router_.loop_.yield();
  for (;;) {
    if (health_.is_down()) co_await recover();
    if (Clock::now() - last_answer_ > short_rest) connection_.close_if_dropped();
    Failure failure;
    const bool needed = !queue_.empty() || router_.directory_.serves(node_);
    if (needed && (probe_due_ || !connection_.is_open())) {
      failure = co_await probe(settings_.timeout);
      // The first jobs wait here until the directory knows their owners.
      if (!failure && node_ == Directory::nobody) leave_queue();
    } else if (!queue_.empty()) {
      if (last_round_size_ > 1) co_await router_.loop_.yield_while_busy(gathering_rounds);
      failure = co_await send_round();
      // The requests just answered, and those that came meanwhile, go first and fill the next round.
      if (!failure) co_await router_.loop_.yield();
    } else {
      const bool woken = co_await work_.wait(heartbeat);
      probe_due_ = !woken;
      if (!woken && !router_.directory_.serves(node_)) retire();
    }
    if (failure) go_down(failure);
  }
}

void Lane::go_down(const Failure& failure) {
  router_.tallies_.errors.add();
  health_.mark_down(failure);
}

void Lane::retire() {
  health_.retire(node_ == Directory::nobody);
  connection_.close();
}

/// Hands each queued job to its slot's present owner, which fails it at once if that is down.
void Lane::leave_queue() {
  retries_ = 0;
  for (JobPtr& job : std::exchange(queue_, {})) {
    job->asking = false;
    Lane& owner = router_.lane(router_.directory_.owner(job->slot));
    owner.submit(std::move(job));
  }
}

net::Task<> Lane::recover() {
  recovering_ = true;
  leave_queue();
  while (router_.directory_.serves(node_)) {
    router_.directory_.report_failing(node_);
    // A new connection, since the name may lead elsewhere by now.
    connection_.close();
    const Failure failure = co_await probe(std::max(settings_.timeout, patient_connect));
    if (!failure) break;
    if (router_.directory_.serves(node_)) go_down(failure);
    co_await router_.loop_.sleep(probe_interval);
  }
  if (!router_.directory_.serves(node_)) retire();
  recovering_ = false;
}

net::Task<Failure> Lane::connect(Micros timeout) {
  const auto& tls = router_.shared_.tls;
  Failure failure = co_await connection_.open(router_.loop_, router_.directory_.server(node_),
                                              tls ? &*tls : nullptr, timeout);
  if (failure || settings_.kind != Kind::sentinel) co_return failure;

  const std::vector<std::string_view> role{"ROLE"};
  failure = co_await connection_.call(role, settings_.timeout);
  if (failure) co_return failure;
  const Reply& reply = connection_.replies().front();
  if (reply.type == Reply::Type::error) co_return Failure::from_error(reply.text);
  const bool is_primary = !reply.elements.empty() && reply.elements.front().text == "master";
  co_return is_primary ? Failure{} : Failure{"the sentinels name it as the primary, but it is a replica"};
}

/// A key that this server owns, since it refuses to judge others. It is never written.
std::string Lane::probe_key() const {
  if (!router_.directory_.serves(node_)) return {};
  for (int tag = 0;; ++tag) {
    std::string key = fmt::format("{}:{{{}}}:probe", settings_.prefix, tag);
    if (router_.directory_.owner(router_.slot_of(key)) == node_) return key;
    if (tag > 200'000) return {};  // By then every slot has come up, unless the prefix fixes the slot.
  }
}

net::Task<Failure> Lane::probe(Micros connect_timeout) {
  Failure failure;
  if (node_ == Directory::nobody) {
    failure = co_await router_.directory_.why_unknown(connect_timeout);
    co_return router_.directory_.serves(node_) ? failure : Failure{};
  }
  if (!connection_.is_open()) failure = co_await connect(connect_timeout);
  if (failure) co_return failure;

  const std::string key = probe_key();
  std::vector<std::string_view> words{"EVAL", probe_script().source, key.empty() ? "0" : "1", key};
  // A Cluster that is taken for one Redis would fail some batches and not others. It always fails two slots.
  const std::string elsewhere = settings_.prefix + ":{elsewhere}:probe";
  if (!router_.clustered_ && !key.empty()) words = {"EVAL", probe_script().source, "2", key, elsewhere};
  failure = co_await connection_.call(words, settings_.timeout);
  if (failure) co_return failure;

  const Reply& reply = connection_.replies().front();
  if (reply.type == Reply::Type::integer) {
    health_.set_clock(Time(Micros(reply.integer)));
  } else {
    const Trouble trouble = redis::classify(reply.text);
    if (trouble == Trouble::other) {
      co_return Failure{"it must be Redis 7 or later, or Valkey, and run scripts: " +
                        redis::explain(reply.text)};
    }
    const bool slot_moves = router_.clustered_ && (trouble == Trouble::moved || trouble == Trouble::ask);
    if (!slot_moves) co_return Failure::from_error(reply.text);
    if (trouble == Trouble::moved) router_.directory_.doubt();
  }
  probe_due_ = false;
  last_answer_ = Clock::now();
  if (router_.directory_.serves(node_)) health_.mark_up();
  co_return Failure{};
}

void Lane::write_round() {
  const auto end = queue_.begin() + static_cast<std::ptrdiff_t>(std::min(queue_.size(), most_jobs_a_round));
  round_.assign(std::make_move_iterator(queue_.begin()), std::make_move_iterator(end));
  queue_.erase(queue_.begin(), end);
  last_round_size_ = round_.size();
  retries_ = 0;
  if (router_.clustered_) std::ranges::stable_sort(round_, {}, [](const JobPtr& job) { return job->slot; });

  calls_.clear();
  commands_.clear();
  const Time now = health_.now();
  for (Jobs rest = round_; !rest.empty(); rest = rest.subspan(calls_.back().size())) {
    std::size_t size = 1;
    std::size_t items = rest.front()->items.size();
    while (size < rest.size() && items < most_items_a_call && may_share_call(*rest.front(), *rest[size])) {
      items += rest[size++]->items.size();
    }
    calls_.push_back(rest.first(size));
    if (rest.front()->asking) redis::append_command(commands_, std::array<std::string_view, 1>{"ASKING"});
    router_.writer_.append_call(commands_, calls_.back(), now);
  }
}

net::Task<Failure> Lane::send_round() {
  // The time in the queue counts, though not so far that our own backlog looks like an outage.
  const Micros timeout =
      std::max(time_until(queue_.front()->queued + settings_.timeout), settings_.timeout / 2);
  write_round();
  router_.tallies_.calls.add(calls_.size());
  const auto asking = std::ranges::count_if(calls_, [](Jobs jobs) { return jobs.front()->asking; });
  Failure failure =
      co_await connection_.exchange(commands_, calls_.size() + static_cast<std::size_t>(asking), timeout);
  last_answer_ = Clock::now();

  auto& replies = connection_.replies();
  std::size_t next = 0;
  for (const Jobs jobs : calls_) {
    if (jobs.front()->asking) ++next;
    if (next >= replies.size()) {
      fail(jobs, Job::Status::unanswered, failure.cause);
    } else if (Failure refusal = take_reply(replies[next++], jobs)) {
      failure = std::move(refusal);
    }
  }
  round_.clear();
  co_return failure;
}

Failure Lane::take_reply(Reply& reply, Jobs jobs) {
  if (reply.type == Reply::Type::error) return take_error(reply.text, jobs);
  if (jobs.front()->op == Op::overrides) {
    jobs.front()->reply = std::move(reply);
    router_.finish(jobs.front(), Job::Status::done);
  } else {
    take_batch(reply.text, jobs);
  }
  return {};
}

void Lane::take_batch(std::string_view reply, Jobs jobs) {
  const auto now = read_batch_reply(reply, jobs);
  if (!now) return report_fault(jobs, Job::Status::unanswered, "its answer to a script is malformed");
  health_.set_clock(*now);

  for (const JobPtr& job : jobs) {
    if (job->status == Job::Status::wrong_day) {
      retry(job, *this, "its clock jumps by days");
    } else if (job->status == Job::Status::damaged) {
      std::string keys;
      for (const Item& item : job->items) {
        if (!keys.empty()) keys += " or ";
        append_key(keys, settings_.prefix, item.client, item.rule->name, item.shape);
      }
      report_fault({&job, 1}, Job::Status::damaged, keys + " holds a damaged or foreign value; delete it");
    } else {
      router_.finish(job, Job::Status::done);
    }
  }
}

Failure Lane::take_error(std::string_view error, Jobs jobs) {
  const Trouble trouble = redis::classify(error);
  if (trouble == Trouble::no_script) {
    for (const JobPtr& job : jobs) {
      job->with_source = true;
      retry(job, *this, error);
    }
  } else if (router_.clustered_ && (trouble == Trouble::moved || trouble == Trouble::ask)) {
    redirect(error, jobs);
  } else if (router_.clustered_ && trouble == Trouble::try_again) {
    // A moving slot refuses calls with several keys unless all exist, for as long as it moves.
    for (const JobPtr& job : jobs) {
      if (job->items.size() > 1) {
        router_.finish(job, Job::Status::split);
      } else {
        job->alone = true;
        retry(job, *this, error);
      }
    }
  } else if (trouble == Trouble::other) {
    // The fault may lie with these keys alone. A probe tells.
    probe_due_ = true;
    report_fault(jobs, Job::Status::unanswered, redis::explain(error));
  } else {
    Failure failure = Failure::from_error(error);
    fail(jobs, Job::Status::not_applied, failure.cause);
    return failure;
  }
  return {};
}

void Lane::redirect(std::string_view error, Jobs jobs) {
  Directory& directory = router_.directory_;
  const auto redirection = redis::parse_redirection(error, directory.address(node_));
  if (!redirection) return report_fault(jobs, Job::Status::not_applied, redis::explain(error));

  const Directory::Node target = directory.node_at(redirection->target);
  const bool asking = redis::classify(error) == Trouble::ask;
  if (!asking) directory.assign(redirection->slot, target);
  for (const JobPtr& job : jobs) {
    job->asking = asking;
    job->alone = job->alone || asking;
    retry(job, router_.lane(target), error);
  }
}

void Lane::retry(const JobPtr& job, Lane& lane, std::string_view error) {
  job->status = Job::Status::pending;
  if (++job->attempts >= most_attempts) {
    report_fault({&job, 1}, Job::Status::not_applied,
                 fmt::format("too many retries, the last after {}", error));
  } else if (&lane == this) {
    queue_.insert(queue_.begin() + static_cast<std::ptrdiff_t>(retries_++), job);
  } else {
    lane.submit(job);
  }
}

void Lane::fail(Jobs jobs, Job::Status status, std::string_view cause) {
  for (const JobPtr& job : jobs) router_.finish(job, status, cause);
}

void Lane::report_fault(Jobs jobs, Job::Status status, const std::string& fault) {
  router_.tallies_.errors.add();
  if (router_.shared_.fault_warning.due()) spdlog::warn("Redis at {}: {}", health_.address(), fault);
  fail(jobs, status, fault);
}

}  // namespace penstock::store
