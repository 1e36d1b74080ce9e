#include "penstock/net/loop.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>

#include "completion.hpp"

namespace penstock::net {

namespace asio = boost::asio;
using namespace std::chrono_literals;

struct Loop::State {
  // Sockets and timers belong to this thread alone; only the queue of posted work needs a lock.
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{context.get_executor()};
  asio::steady_timer sweeper{context};
  Clock::time_point next_sweep = Clock::time_point::max();
  Clock::time_point earliest_sweep;
  Wait::List<&Wait::timed> timed;
  Wait::Queue ready;
  bool ready_scheduled = false;
};

void Wait::await_suspend(std::coroutine_handle<> handle) {
  handle_ = handle;
  queue_->push_back(*this);
  if (timeout_ != no_timeout) loop_->watch(*this);
}

void Wait::resume() {
  queued.unlink();
  timed.unlink();
  handle_.resume();
}

void resume_all(Wait::Queue& queue) {
  // Those that queue again wait for the next round.
  Wait::Queue round;
  round.swap(queue);
  while (!round.empty()) round.front().resume();
}

Loop::Loop() : state_(std::make_unique<State>()) {}
Loop::~Loop() = default;

void Loop::run() { state_->context.run(); }

void Loop::run_one() {
  state_->context.restart();
  state_->context.run_one();
}

void Loop::stop() { state_->context.stop(); }
void Loop::post(std::move_only_function<void()> work) { asio::post(state_->context, std::move(work)); }
asio::io_context& Loop::context() { return state_->context; }

Wait Loop::yield() {
  schedule_ready();
  return {*this, state_->ready, no_timeout};
}

Task<> Loop::yield_while_busy(int most_rounds) {
  for (int round = 0; round < most_rounds; ++round) {
    saw_edge_ = false;
    co_await yield();
    if (!saw_edge_) break;
  }
}

void Loop::wake(Wait::Queue& queue) {
  if (queue.empty()) return;
  for (Wait& wait : queue) wait.timed.unlink();
  state_->ready.splice(state_->ready.end(), queue);
  schedule_ready();
}

void Loop::schedule_ready() {
  if (std::exchange(state_->ready_scheduled, true)) return;
  asio::post(state_->context, Recycled{[state = state_.get()] {
               state->ready_scheduled = false;
               resume_all(state->ready);
             }});
}

void Loop::watch(Wait& wait) {
  wait.deadline_ = Clock::now() + wait.timeout_;
  state_->timed.push_back(wait);
  sweep_by(wait.deadline_);
}

void Loop::sweep_by(Clock::time_point deadline) {
  const auto when = std::max(deadline, state_->earliest_sweep);
  if (when >= state_->next_sweep) return;
  state_->next_sweep = when;
  state_->sweeper.expires_at(when);
  state_->sweeper.async_wait([this](const boost::system::error_code& cancelled) {
    if (!cancelled) sweep();
  });
}

void Loop::sweep() {
  const auto now = Clock::now();
  auto nearest = Clock::time_point::max();
  Micros pause = 10ms;
  Wait::Queue expired;
  for (Wait& wait : state_->timed) {
    pause += 5us;  // Keeps sweeping near 1% of a core, however many wait.
    if (wait.deadline_ > now) {
      nearest = std::min(nearest, wait.deadline_);
    } else {
      wait.expired_ = true;
      wait.queued.unlink();
      expired.push_back(wait);
    }
  }
  wake(expired);
  state_->earliest_sweep = now + std::min<Micros>(pause, 100ms);
  state_->next_sweep = Clock::time_point::max();
  sweep_by(nearest);
}

Task<> Loop::sleep(Micros span) {
  asio::steady_timer timer(state_->context, span);
  Completion<boost::system::error_code> rung(*this);
  timer.async_wait(rung.handler());
  co_await rung.wait();
}

Task<> Loop::offload(std::move_only_function<void()> work) {
  Completion<std::exception_ptr> done(*this);
  const std::jthread thread([this, &work, handler = done.handler()]() mutable {
    std::exception_ptr thrown;
    try {
      work();
    } catch (...) {
      thrown = std::current_exception();
    }
    post([finish = std::move(handler), error = std::move(thrown)] { finish(error); });
  });
  co_await done.wait();
  if (const auto thrown = std::get<0>(done.values())) std::rethrow_exception(thrown);
}

TaskGroup::TaskGroup(Loop& loop) : some_ended_(loop), reaper_(free_ended()) {}

void TaskGroup::add(Task<> task) {
  const auto place = running_.emplace(running_.end());
  *place = own(std::move(task), place);
}

void TaskGroup::cancel() { running_.clear(); }

Task<> TaskGroup::own(Task<> task, Tasks::iterator place) {
  try {
    co_await task;
  } catch (const std::exception& error) {
    spdlog::error("internal error: {}", error.what());
  }
  // A coroutine cannot free itself while it runs.
  ended_.splice(ended_.end(), running_, place);
  some_ended_.notify();
}

Task<> TaskGroup::free_ended() {
  for (;;) {
    co_await some_ended_.wait();
    ended_.clear();
  }
}

struct Signals::State {
  explicit State(Loop& owner) : loop(owner), set(owner.context()) {}
  Loop& loop;
  asio::signal_set set;
};

Signals::Signals(Loop& loop, const std::vector<int>& numbers) : state_(std::make_shared<State>(loop)) {
  for (const int number : numbers) state_->set.add(number);
}

Signals::~Signals() = default;

Task<int> Signals::next() {
  Completion<boost::system::error_code, int> delivered(state_->loop);
  state_->set.cancel();  // The wait of a cancelled task would swallow a signal.
  state_->set.async_wait(delivered.handler());
  co_await delivered.wait();
  co_return std::get<1>(delivered.values());
}

}  // namespace penstock::net
