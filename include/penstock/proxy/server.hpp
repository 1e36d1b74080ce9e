#pragma once

#include <memory>
#include <string>
#include <vector>

#include "penstock/config/config.hpp"
#include "penstock/net/loop.hpp"
#include "penstock/store/store.hpp"
#include "penstock/telemetry/recorder.hpp"

namespace penstock::proxy {

struct UpstreamStatus {
  std::string name;
  std::int64_t in_flight = 0;  ///< Counted only under `max_in_flight`.
  std::size_t servers = 0;
  std::size_t servers_down = 0;
};

/// The listeners and the threads that serve them. All calls come from one other thread.
class Server {
 public:
  /// Binds and starts serving. Throws std::runtime_error for a taken port or an unusable certificate.
  Server(std::shared_ptr<const config::Config> config, store::Shared& store, telemetry::Hub& telemetry);
  /// Cuts off what still runs, and joins the threads.
  ~Server();

  /// New requests use `config`, but for its listen addresses, threads and store. With `reread_files`,
  /// certificates are read again; if one is unusable it throws std::runtime_error and changes nothing.
  void apply(std::shared_ptr<const config::Config> config, bool reread_files);
  /// Stops accepting, and waits for running requests for at most `timeouts.drain`.
  net::Task<> drain(net::Loop& loop);
  [[nodiscard]] std::vector<UpstreamStatus> upstreams() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock::proxy
