#pragma once

#include <memory>

#include "penstock/control/controller.hpp"
#include "penstock/proxy/server.hpp"

namespace penstock::admin {

/// The parts of a running proxy. They outlive the listener.
struct Instance {
  control::Controller& control;
  telemetry::Hub& telemetry;
  const proxy::Server& server;
  Time started = wall_now();
  bool draining = false;
};

/// Serves health, metrics, the API and the dashboard, on the controller's loop.
class Listener {
 public:
  Listener(net::Loop& loop, net::Acceptor& acceptor, const Instance& instance);
  ~Listener();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock::admin
