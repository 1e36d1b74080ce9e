#pragma once

#include <memory>

#include "penstock/net/loop.hpp"

namespace penstock::control {

/// A mutex for the coroutines of one loop.
class Turns {
  struct End {
    void operator()(Turns* turns) const {
      turns->taken_ = false;
      turns->ended_.notify();
    }
  };

 public:
  using Turn = std::unique_ptr<Turns, End>;

  explicit Turns(net::Loop& loop) : ended_(loop) {}

  net::Task<Turn> take() {
    while (taken_) co_await ended_.wait();
    taken_ = true;
    co_return Turn(this);
  }

 private:
  net::Event ended_;
  bool taken_ = false;
};

}  // namespace penstock::control
