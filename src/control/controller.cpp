#include "penstock/control/controller.hpp"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <ranges>

#include "file_watch.hpp"
#include "jwks_refresher.hpp"
#include "overrides.hpp"
#include "restart.hpp"
#include "turns.hpp"

namespace penstock::control {
namespace {

using namespace std::chrono_literals;

constexpr Micros file_poll = 400ms;
constexpr Micros redis_poll = 250ms;
/// A refused file may only lack something that is not watched yet, such as a new certificate.
constexpr Micros refused_file_retry = 10s;
/// More changes than this are applied on another thread, so that the loop stays responsive.
constexpr std::size_t max_inline_changes = 256;

FileWatch watching(const std::vector<std::string>& paths) {
  FileWatch watch;
  watch.watch(paths);
  return watch;
}

std::vector<std::string> tls_files(const config::Store& store) {
  return {store.tls.ca, store.tls.client.cert, store.tls.client.key};
}

}  // namespace

class Controller::State {
 public:
  State(net::Loop& loop, std::string path, config::Flags flags)
      : loop_(loop),
        path_(std::move(path)),
        flags_(std::move(flags)),
        files_(watching({path_})),
        from_file_(config::load(path_, flags_)),
        store_files_(watching(tls_files(from_file_.settings.store))),
        snapshot(std::make_shared<const config::Config>(from_file_)),
        counters(from_file_.settings.store, from_file_.settings.max_keys),
        store(loop, counters),
        jwks_(loop, status.jwks),
        turns_(loop),
        reload_requested_(loop),
        tasks_(loop) {
    note_file_in_force();
  }

  net::Task<> prepare() {
    auto keys = jwks_.prepare(snapshot->policy->jwt());
    if (uses_redis()) {
      const auto read = co_await catch_up();
      if (!read) spdlog::warn("starting with the file's consumers and plans only: {}", read.error().cause);
    }
    co_await keys;
  }

  void start(Publish publish) {
    publish_ = std::move(publish);
    jwks_.follow(snapshot->policy->jwt());
    tasks_.add(follow_files());
    if (uses_redis()) tasks_.add(follow_redis());
  }

  void request_reload() {
    must_reload_ = true;
    reload_requested_.notify();
  }

  net::Task<net::Result<bool>> change(config::Override change) {
    const auto turn = co_await turns_.take();
    // It is checked against what other instances have stored up to this moment.
    if (const auto read = co_await catch_up(); !read) co_return std::unexpected(read.error());
    if (change.json) change.json = config::canonical_json(*snapshot, change);
    if (change.json && change.json->size() >= max_entry_bytes) {
      throw std::length_error(
          "This entry would take over 1 MiB as stored, where each of api_keys is a hash.");
    }
    auto stored = co_await store.put(std::move(change));
    if (stored) std::ignore = co_await catch_up();  // If this fails, the next poll brings it.
    co_return stored;
  }

 private:
  [[nodiscard]] bool uses_redis() const {
    return from_file_.settings.store.kind != config::Store::Kind::memory;
  }

  void note_file_in_force() {
    auto paths = from_file_.files;
    paths.push_back(path_);
    files_.watch(paths);
    status.loaded_at = wall_now();
    must_trim_ = true;
  }

  void put_in_force(config::Config next, bool reloaded) {
    auto fresh = std::make_shared<const config::Config>(std::move(next));
    if (publish_) publish_(fresh, reloaded);
    retired_.push_back({std::exchange(snapshot, std::move(fresh)), reloaded});
  }

  /// Old snapshots are freed here, since freeing a large one would stall a thread that serves.
  void free_retired() {
    std::erase_if(retired_, [&](const Retired& old) {
      const bool unused = old.snapshot.use_count() == 1;
      must_trim_ = must_trim_ || (unused && old.by_reload);
      return unused;
    });
    // glibc keeps what parsing a file has freed, which is many times the size of the result.
    if (std::exchange(must_trim_, false)) malloc_trim(0);
  }

  net::Task<> follow_files() {
    auto last_attempt = Clock::now();
    for (;;) {
      free_retired();
      if (!must_reload_) co_await reload_requested_.wait(file_poll);
      const bool wanted = std::exchange(must_reload_, false) || files_.poll();
      const bool retry = !status.fault.empty() && Clock::now() - last_attempt >= refused_file_retry;
      if (!wanted && !retry) continue;
      try {
        co_await reload();
      } catch (const std::exception& fault) {
        if (wanted || status.fault != fault.what()) note_refusal(fault.what());
      }
      last_attempt = Clock::now();
    }
  }

  net::Task<> reload() {
    files_.accept();
    config::Config file;
    co_await loop_.offload([&] { file = config::load(path_, flags_); });
    auto needs_restart = keep_fixed_settings(snapshot->settings, file.settings);
    if (store_files_.changed()) needs_restart.emplace_back("the files of store.tls");
    co_await jwks_.prepare(file.policy->jwt());

    const auto turn = co_await turns_.take();
    Overrides overrides;
    config::Config next;
    co_await loop_.offload([&] {
      overrides = overrides_;
      next = overrides.lay_over(file);
    });
    put_in_force(std::move(next), true);

    overrides_ = std::move(overrides);
    from_file_ = std::move(file);
    jwks_.follow(snapshot->policy->jwt());
    note_file_in_force();
    ++status.reloads;
    status.fault.clear();
    status.needs_restart = std::move(needs_restart);
    if (!status.needs_restart.empty()) {
      spdlog::warn("these changes need a restart: {}", fmt::join(status.needs_restart, ", "));
    }
    spdlog::info("reloaded {}", path_.empty() ? "the flags" : printable(path_));
  }

  void note_refusal(std::string_view faults) {
    ++status.failed_reloads;
    status.fault = faults;
    must_trim_ = true;
    spdlog::error("the reload failed, and the old configuration stays in force:");
    while (!faults.empty()) spdlog::error("{}", printable(take_until(faults, '\n')));
  }

  net::Task<> follow_redis() {
    for (;;) {
      co_await loop_.sleep(redis_poll);
      const auto turn = co_await turns_.take();
      const auto read = co_await catch_up();
      // The store reports an outage itself. This is for a Redis that serves the limits but not this call.
      const bool unreported = !read && counters.status().up;
      if (unreported && !reported_redis_fault_)
        spdlog::warn("cannot read the consumers and plans: {}", read.error().cause);
      reported_redis_fault_ = unreported;
    }
  }

  /// Puts Redis's changes in force, all at once. Needs the turn.
  net::Task<net::Result<>> catch_up() {
    store::Changes all{.cursor = cursor_, .more = true};
    while (all.more) {
      auto page = co_await store.changes(all.cursor);
      if (!page) co_return std::unexpected(page.error());
      if (page->restart) all = {.restart = true};
      all.overrides.append_range(page->overrides | std::views::as_rvalue);
      all.cursor = page->cursor;
      all.more = page->more;
    }
    cursor_ = all.cursor;
    const bool lost = all.restart && !overrides_.empty();
    if (!lost && all.overrides.empty()) co_return {};

    if (lost) {
      spdlog::warn("Redis has lost the consumers and plans that it held; following what it holds now");
      overrides_ = {};
    }
    config::Config next;
    const auto combine = [&] {
      next = overrides_.update(from_file_, lost ? from_file_ : *snapshot, std::move(all.overrides));
    };
    if (all.overrides.size() > max_inline_changes) {
      co_await loop_.offload(combine);
    } else {
      combine();
    }
    put_in_force(std::move(next), false);
    co_return {};
  }

  struct Retired {
    Snapshot snapshot;
    bool by_reload;
  };

  net::Loop& loop_;
  std::string path_;
  config::Flags flags_;
  FileWatch files_;
  config::Config from_file_;
  FileWatch store_files_;

 public:
  Snapshot snapshot;
  Status status;
  store::Shared counters;
  store::Store store;

 private:
  Publish publish_;
  JwksRefresher jwks_;
  Overrides overrides_;
  store::Cursor cursor_;
  std::vector<Retired> retired_;
  bool must_reload_ = false;
  bool must_trim_ = false;
  bool reported_redis_fault_ = false;
  /// Whoever makes a snapshot holds it, since each builds on the one before.
  Turns turns_;
  net::Event reload_requested_;
  net::TaskGroup tasks_;
};

Controller::Controller(net::Loop& loop, std::string file, config::Flags flags)
    : state_(std::make_unique<State>(loop, std::move(file), std::move(flags))) {}

Controller::~Controller() = default;

net::Task<> Controller::prepare() { return state_->prepare(); }
void Controller::start(Publish publish) { state_->start(std::move(publish)); }
void Controller::request_reload() { state_->request_reload(); }
net::Task<net::Result<bool>> Controller::change(config::Override change) {
  return state_->change(std::move(change));
}
const Snapshot& Controller::snapshot() const { return state_->snapshot; }
const Status& Controller::status() const { return state_->status; }
store::Shared& Controller::counters() { return state_->counters; }
store::Store& Controller::store() { return state_->store; }

}  // namespace penstock::control
