#include "penstock/store/store.hpp"

#include <stdexcept>

namespace penstock::store {
namespace {
constexpr const char* needs_redis = "consumers and plans are kept in Redis, and no store is configured";
}

struct Shared::Parts {
  limit::Table table;
};
class Store::Remote {};

Shared::Shared(config::Store settings, std::size_t max_keys) : parts_(new Parts{limit::Table(max_keys)}) {
  if (settings.kind != config::Store::Kind::memory)
    throw std::runtime_error("this build counts in memory only");
}
Shared::~Shared() = default;
Status Shared::status() const { return {.table = parts_->table.stats()}; }

Store::Store(net::Loop& /*loop*/, Shared& shared) : shared_(*shared.parts_) {}
Store::~Store() = default;

net::Task<> Store::admit(limit::Ticket& ticket) {
  shared_.table.admit(ticket, wall_now());
  co_return;
}

void Store::settle(const limit::Charge& charge, std::int64_t final_cost) {
  shared_.table.settle(charge, final_cost, wall_now());
}

net::Task<> Store::flush() { co_return; }

net::Task<net::Result<limit::Verdict>> Store::usage(limit::Charge charge) {
  shared_.table.inspect(charge, wall_now());
  co_return {.value = charge.verdict};
}

net::Task<std::string> Store::reset(limit::Charge charge) {
  shared_.table.reset(charge);
  co_return "";
}

net::Task<net::Result<bool>> Store::put(config::Override /*change*/) { co_return {.failure = needs_redis}; }

net::Task<net::Result<config::Override>> Store::get(config::Override::Kind /*kind*/, std::string /*name*/) {
  co_return {.failure = needs_redis};
}

net::Task<net::Result<Changes>> Store::changes(Cursor /*since*/) { co_return {.failure = needs_redis}; }

}  // namespace penstock::store
