#include "batch.hpp"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <algorithm>

#include "penstock/store/format.hpp"

namespace penstock::embedded {
extern const std::string_view lua_ban, lua_batch, lua_bucket, lua_log, lua_muldiv, lua_overrides, lua_probe,
    lua_slots, lua_window;
}

namespace penstock::store {
namespace {

using limit::Shape;

// As in lua/batch.lua.
constexpr std::size_t longest_run = 250;
constexpr unsigned char damaged = 255;
constexpr unsigned char wrong_day = 254;

/// Whether n such charges in a row do no more than one of n times the amount.
bool adds_up(const Item& item, bool may_be_undone) {
  if (item.rule->settles || item.rule->shadow) return false;
  // A run is one entry of a log, where a refund would not find its own charge.
  if (item.shape == Shape::log) return item.amount == 1 && !may_be_undone;
  return item.shape == Shape::bucket || item.shape == Shape::window;
}

bool repeats(const Job& first, const Job& next) {
  return first.op == Op::admit && next.op == Op::admit &&
         std::ranges::equal(first.items, next.items, [&](const Item& a, const Item& b) {
           return a.client == b.client && a.rule == b.rule && a.amount == b.amount &&
                  adds_up(a, first.may_be_undone || next.may_be_undone);
         });
}

/// Gives each job of a run the state that it would have seen alone.
void share_out(std::span<const JobPtr> run, std::size_t place, limit::State state, std::size_t times_spent) {
  for (std::size_t i = run.size(); i-- > 0;) {
    Item& item = run[i]->items[place];
    item.spent = i < times_spent;
    if (i + 1 < times_spent) {
      std::visit([&](auto& held) { held.used -= std::min(held.used, item.amount); }, state);
    }
    if (i > 0) item.state = state;
  }
  run.front()->items[place].state = std::move(state);
}

}  // namespace

Script::Script(std::string text) : source(std::move(text)) {
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(source.data()), source.size(), digest.data());
  sha = fmt::format("{:02x}", fmt::join(digest, ""));
}

const Script& batch_script() {
  // Redis has no `require`, so each file becomes a function of what it takes as `...`. The first line makes
  // a full or read-only Redis refuse the call before it starts.
  using namespace embedded;
  const auto chunk = [](std::string_view file) { return fmt::format("function(...)\n{}end", file); };
  static const Script script(
      fmt::format("#!lua\nreturn ({})(function(shape) return shape == 'b' and {} or shape == 'w' and {} or "
                  "shape == 'l' and {} or shape == 's' and {} or {} end, ({})())",
                  chunk(lua_batch), chunk(lua_bucket), chunk(lua_window), chunk(lua_log), chunk(lua_slots),
                  chunk(lua_ban), chunk(lua_muldiv)));
  return script;
}

const Script& overrides_script() {
  static const Script script{std::string(embedded::lua_overrides)};
  return script;
}

const Script& probe_script() {
  static const Script script{std::string(embedded::lua_probe)};
  return script;
}

std::string overrides_key(std::string_view prefix) { return fmt::format("{}:{{overrides}}:values", prefix); }

void BatchWriter::append_call(std::string& out, std::span<const JobPtr> jobs, Time now, bool impose_time) {
  const bool is_batch = jobs.front()->op != Op::overrides;
  const Script& script = is_batch ? batch_script() : overrides_script();
  const bool with_source = std::ranges::any_of(jobs, [](const JobPtr& job) { return job->with_source; });
  words_.assign({with_source ? "EVAL" : "EVALSHA", with_source ? script.source : script.sha});
  if (!is_batch) return append_overrides_call(out, *jobs.front());

  keys_seen_.clear();
  keys_.clear();
  key_ends_.clear();
  rules_.clear();
  items_.clear();
  for (std::size_t i = 0; i < jobs.size(); i += jobs[i]->run) {
    Job& job = *jobs[i];
    job.run = 1;
    while (job.run < longest_run && i + job.run < jobs.size() && repeats(job, *jobs[i + job.run])) ++job.run;
    append_job(job);
  }

  argument_.clear();
  append_packed(argument_, impose_time ? now.time_since_epoch().count() : 0, 7);
  append_packed(argument_, jobs.size() == 1 && jobs.front()->op == Op::peek, 1);
  append_packed(argument_, static_cast<std::int64_t>(rules_.size()), 2);
  for (const auto& [rule, shape] : rules_) append_rule(argument_, *rule, shape, now, settings_.lease);
  argument_ += items_;

  const std::string key_count = std::to_string(key_ends_.size());
  words_.push_back(key_count);
  std::size_t start = 0;
  for (const std::size_t end : key_ends_) {
    words_.push_back(std::string_view(keys_).substr(start, end - start));
    start = end;
  }
  words_.push_back(argument_);
  redis::append_command(out, words_);
}

void BatchWriter::append_overrides_call(std::string& out, const Job& job) {
  const std::string values = overrides_key(settings_.prefix);
  const std::string changes = settings_.prefix + ":{overrides}:changes";
  words_.insert(words_.end(), {"2", values, changes});
  words_.append_range(job.arguments);
  redis::append_command(out, words_);
}

void BatchWriter::append_job(const Job& job) {
  constexpr std::size_t comes_again_at = 3;
  for (const Item& item : job.items) {
    const auto [known, is_new] = keys_seen_.try_emplace(item.key(), SeenKey{key_ends_.size() + 1});
    if (is_new) {
      append_key(keys_, settings_.prefix, item.client, item.rule->name, item.shape);
      key_ends_.push_back(keys_.size());
    } else {
      items_[known->second.last_item + comes_again_at] = 1;
    }
    known->second.last_item = items_.size();

    const bool has_receipt =
        job.op != Op::admit || item.shape == Shape::slots || (item.shape == Shape::ban && job.may_be_undone);
    const std::array flags{static_cast<char>(job.op),
                           static_cast<char>(&item == &job.items.back() ? job.run : 0),
                           static_cast<char>(item.rule->shadow), '\0', static_cast<char>(has_receipt)};
    items_.append(flags.data(), flags.size());
    append_packed(items_, static_cast<std::int64_t>(known->second.number), 2);
    append_packed(items_, static_cast<std::int64_t>(rule_number(item)), 2);
    append_packed(items_, std::min(item.amount, limit::max_used), 5);
    if (!has_receipt) continue;
    append_packed(items_, std::min(item.figure, limit::max_used), 5);
    append_packed(items_, item.receipt.at.time_since_epoch().count(), 7);
    append_packed(items_, item.receipt.used, 5);
    append_packed(items_, item.receipt.remainder, 6);
    append_packed(items_, static_cast<std::int64_t>(item.receipt.lease), 8);
  }
}

std::size_t BatchWriter::rule_number(const Item& item) {
  const std::pair rule(item.rule, item.shape);
  const auto index = static_cast<std::size_t>(std::ranges::find(rules_, rule) - rules_.begin());
  if (index == rules_.size()) rules_.push_back(rule);
  return index + 1;
}

std::optional<Time> read_batch_reply(std::string_view reply, std::span<const JobPtr> jobs) {
  std::size_t item_count = 0;
  for (std::size_t i = 0; i < jobs.size(); i += jobs[i]->run) item_count += jobs[i]->items.size();
  if (reply.size() < 7 + item_count) return std::nullopt;
  const Time now{Micros(take_packed(reply, 7))};
  std::string_view outcomes = reply.substr(0, item_count);
  reply.remove_prefix(item_count);

  for (std::size_t i = 0; i < jobs.size(); i += jobs[i]->run) {
    const auto run = jobs.subspan(i, jobs[i]->run);
    Job::Status status = Job::Status::done;
    for (std::size_t place = 0; place < jobs[i]->items.size(); ++place) {
      const auto outcome = static_cast<std::size_t>(take_packed(outcomes, 1));
      if (outcome == damaged || outcome == wrong_day) {
        status = outcome == damaged ? Job::Status::damaged : Job::Status::wrong_day;
        continue;
      }
      const Item& item = jobs[i]->items[place];
      auto state = take_state(reply, *item.rule, item.shape, item.amount);
      if (!state || outcome > run.size()) return std::nullopt;
      share_out(run, place, std::move(*state), outcome);
    }
    for (const JobPtr& job : run) {
      job->status = status;
      job->now = now;
    }
  }
  if (!reply.empty()) return std::nullopt;
  return now;
}

}  // namespace penstock::store
