#include "penstock/store/store.hpp"

#include "penstock/base/text.hpp"
#include "remote.hpp"

namespace penstock::store {
namespace {

using Kind = config::Override::Kind;

constexpr const char* needs_redis = "consumers and plans are kept in Redis, and no store is configured";

std::string field_of(Kind kind, const std::string& name) {
  return (kind == Kind::consumer ? "consumer:" : "plan:") + name;
}

std::optional<std::string> json_of(redis::Reply& reply) {
  if (reply.type != redis::Reply::Type::text) return std::nullopt;
  return std::move(reply.text);
}

/// Reads a page as lua/overrides.lua writes it.
net::Result<Changes> read_changes(std::vector<redis::Reply>& page) {
  constexpr std::size_t head_size = 4;
  if (page.size() < head_size) return net::fail("Redis's list of changes is malformed");
  Changes changes{.restart = page[0].integer != 0,
                  .cursor = {.epoch = page[2].integer, .sequence = page[3].integer},
                  .more = page[1].integer != 0};
  for (std::size_t i = head_size; i + 1 < page.size(); i += 2) {
    std::string_view name = page[i].text;
    const std::string_view kind = take_until(name, ':');
    if (kind != "consumer" && kind != "plan") continue;  // A later release's.
    changes.overrides.push_back({.kind = kind == "plan" ? Kind::plan : Kind::consumer,
                                 .name = std::string(name),
                                 .json = json_of(page[i + 1])});
  }
  return changes;
}

net::Task<> admit_locally(limit::Table& table, limit::Ticket& ticket) {
  table.admit(ticket, wall_now());
  co_return;
}

net::Task<> watch_table(net::Loop& loop, Shared::Parts& shared) {
  for (;;) {
    co_await loop.sleep(std::chrono::seconds(1));
    shared.report_evictions();
  }
}

}  // namespace

Store::Store(net::Loop& loop, Shared& shared)
    : shared_(*shared.parts_), watcher_(watch_table(loop, shared_)) {
  if (shared_.settings.kind != config::Store::Kind::memory) remote_ = std::make_unique<Remote>(loop, shared_);
}

Store::~Store() = default;

net::Task<> Store::admit(limit::Ticket& ticket) {
  return remote_ && !ticket.charges.empty() ? remote_->admit(ticket) : admit_locally(shared_.table, ticket);
}

void Store::settle(const limit::Charge& charge, std::int64_t final_cost) {
  if (remote_) return remote_->settle(charge, final_cost);
  shared_.table.settle(charge, final_cost, wall_now());
}

net::Task<> Store::flush() {
  if (remote_) co_await remote_->flush();
}

net::Task<net::Result<limit::Verdict>> Store::usage(limit::Charge charge) {
  if (remote_) co_return co_await remote_->operate(Op::peek, charge);
  shared_.table.inspect(charge, wall_now());
  co_return charge.verdict;
}

net::Task<net::Result<>> Store::reset(limit::Charge charge) {
  if (remote_)
    co_return (co_await remote_->operate(Op::reset, charge)).transform([](const limit::Verdict&) {});
  shared_.table.reset(charge);
  co_return {};
}

net::Task<net::Result<bool>> Store::put(config::Override change) {
  if (!remote_) co_return net::fail(needs_redis);
  std::vector<std::string> arguments{"put", field_of(change.kind, change.name)};
  if (change.json) arguments.push_back(std::move(*change.json));
  const auto reply = co_await remote_->call_overrides(std::move(arguments));
  co_return reply.transform([](const redis::Reply& existed) { return existed.integer != 0; });
}

net::Task<net::Result<config::Override>> Store::get(Kind kind, std::string name) {
  if (!remote_) co_return net::fail(needs_redis);
  std::vector<std::string> arguments{"get", field_of(kind, name)};
  auto reply = co_await remote_->call_overrides(std::move(arguments));
  if (!reply) co_return std::unexpected(reply.error());
  co_return config::Override{.kind = kind, .name = std::move(name), .json = json_of(*reply)};
}

net::Task<net::Result<Changes>> Store::changes(Cursor since) {
  if (!remote_) co_return net::fail(needs_redis);
  std::vector<std::string> arguments{"changes", std::to_string(since.epoch), std::to_string(since.sequence)};
  auto reply = co_await remote_->call_overrides(std::move(arguments));
  if (!reply) co_return std::unexpected(reply.error());
  co_return read_changes(reply->elements);
}

}  // namespace penstock::store
