#pragma once

#include <unistd.h>

#include <boost/asio/io_context.hpp>  // It brings in the reactor, whose own header cannot come first.
#include <system_error>

#include "completion.hpp"

namespace penstock::net {

/// Owns a descriptor, and wakes those that wait on it each time it becomes readable or writable.
///
/// Asio's public `async_wait` costs an `epoll_ctl` for every wait, which is 6% of a request. So this stays
/// registered with Asio's reactor, in the way that Asio's own signal_set does. It is the only use of
/// `asio::detail`.
class Edges {
 public:
  struct Direction {
    Wait::Queue waiting;
    bool exhausted = true;  ///< Set by whoever finds nothing more to read, and cleared by the next edge.
  };

  Edges(Loop& loop, int descriptor)
      : loop_(loop), reactor_(boost::asio::use_service<Reactor>(loop.context())), descriptor_(descriptor) {
    reactor_.init_task();
    const int error =
        reactor_.register_internal_descriptor(Reactor::read_op, descriptor, registration_, &in_);
    if (error != 0) {
      close();
      throw std::system_error(error, std::generic_category(), "epoll");
    }
    // As a speculative operation, which is tried once at the start, it takes no system call.
    reactor_.start_op(Reactor::except_op, descriptor, registration_, &trouble_, false, true);
    trouble_.exhausted = true;
  }
  Edges(const Edges&) = delete;
  Edges& operator=(const Edges&) = delete;
  ~Edges() { close(); }

  [[nodiscard]] int descriptor() const { return descriptor_; }
  Direction& in() { return in_; }
  Direction& out() { return out_; }
  /// Whether it may have been reset, which shows only once the bytes before that are read.
  [[nodiscard]] bool is_troubled() const { return !trouble_.exhausted; }
  /// Comes before a wait on `out()`. Most connections never need it.
  void watch_out() {
    if (std::exchange(watching_out_, true)) return;
    reactor_.start_op(Reactor::write_op, descriptor_, registration_, &out_, false, false);
  }

 private:
  using Reactor = boost::asio::detail::reactor;
  using Operation = boost::asio::detail::reactor_op;

  /// An operation that is never done, so that the reactor tries it at every edge.
  struct Watch : Operation, Direction {
    explicit Watch(Edges& of) : Operation({}, on_edge, [](auto...) {}), edges(of) {}

    static status on_edge(Operation* operation) {
      auto& watch = static_cast<Watch&>(*operation);
      watch.exhausted = false;
      watch.edges.loop_.saw_edge_ = true;
      // A waiter may close the descriptor, which the reactor bears only in its last step: reading.
      if (&watch == &watch.edges.in_) {
        resume_all(watch.waiting);
      } else {
        watch.edges.loop_.wake(watch.waiting);
      }
      return not_done;
    }

    Edges& edges;
  };

  void close() {
    reactor_.deregister_internal_descriptor(descriptor_, registration_);
    reactor_.cleanup_descriptor_data(registration_);
    ::close(descriptor_);
  }

  Loop& loop_;
  Reactor& reactor_;
  Reactor::per_descriptor_data registration_ = nullptr;
  int descriptor_;
  bool watching_out_ = false;
  Watch in_{*this};
  Watch out_{*this};
  Watch trouble_{*this};
};

}  // namespace penstock::net
