#include "restart.hpp"

#include <algorithm>

namespace penstock::control {
namespace {

/// The running addresses in their order, each with its new certificates if it is still listed.
std::vector<config::Listener> at_running_addresses(std::vector<config::Listener> running,
                                                   const std::vector<config::Listener>& next) {
  for (config::Listener& listener : running) {
    const auto listed = std::ranges::find(next, listener.address, &config::Listener::address);
    if (listed != next.end()) listener = *listed;
  }
  return running;
}

}  // namespace

std::vector<std::string> keep_fixed_settings(const config::Settings& running, config::Settings& next) {
  std::vector<std::string> changed;
  const auto keep = [&](const char* name, const auto& old_value, auto& new_value) {
    if (old_value != new_value) changed.emplace_back(name);
    new_value = old_value;
  };

  auto listeners = at_running_addresses(running.listeners, next.listeners);
  if (!std::ranges::is_permutation(listeners, next.listeners)) changed.emplace_back("listen");
  next.listeners = std::move(listeners);
  keep("threads", running.threads, next.threads);
  keep("max_keys", running.max_keys, next.max_keys);
  keep("admin.listen", running.admin.listen, next.admin.listen);

  // Each rule carries its own copy of on_failure, so that one follows a reload.
  config::Store store = running.store;
  store.on_failure = next.store.on_failure;
  keep("store", store, next.store);
  return changed;
}

}  // namespace penstock::control
