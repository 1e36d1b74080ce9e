#include "ranking.hpp"

#include <algorithm>

namespace penstock::telemetry {
namespace {

constexpr auto period_length = std::chrono::seconds(30);
constexpr auto memory = std::chrono::minutes(5);
constexpr std::size_t max_clients = 512;

}  // namespace

void Ranking::merge(Clients& clients, RefusedClient client) {
  const auto refusals = std::exchange(client.refusals, 0);
  Clients::key_type key{client.digest, client.limit, client.shadow};
  clients.try_emplace(std::move(key), std::move(client)).first->second.refusals += refusals;
}

std::vector<RefusedClient> Ranking::worst(Clients clients, std::size_t count) {
  std::vector<RefusedClient> sorted;
  sorted.reserve(clients.size());
  for (auto& [key, client] : clients) sorted.push_back(std::move(client));
  std::ranges::stable_sort(sorted, std::greater{}, &RefusedClient::refusals);
  sorted.resize(std::min(count, sorted.size()));
  return sorted;
}

void Ranking::advance(Clock::time_point now) {
  while (!periods_.empty() && now - periods_.front().start >= memory) periods_.pop_front();
  if (periods_.empty() || now - periods_.back().start >= period_length) periods_.push_back({.start = now});
}

void Ranking::add(RefusedClient client) {
  Clients& clients = periods_.back().clients;
  merge(clients, std::move(client));
  if (clients.size() <= max_clients) return;
  for (RefusedClient& kept : worst(std::exchange(clients, {}), max_clients / 2)) {
    merge(clients, std::move(kept));
  }
}

std::vector<RefusedClient> Ranking::top(std::size_t count, bool shadow) const {
  Clients all;
  // The newest first, so that a client's name and plan are the current ones.
  for (auto period = periods_.rbegin(); period != periods_.rend(); ++period) {
    for (const auto& [key, client] : period->clients) {
      if (client.shadow == shadow) merge(all, client);
    }
  }
  return worst(std::move(all), count);
}

}  // namespace penstock::telemetry
