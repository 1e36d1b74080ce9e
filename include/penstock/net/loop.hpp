#pragma once

#include <boost/intrusive/list.hpp>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "penstock/base/time.hpp"
#include "penstock/net/task.hpp"

namespace boost::asio {
class io_context;
}

namespace penstock::net {

inline constexpr Micros no_timeout = Micros::max();

class Loop;

/// A suspended coroutine. It leaves every list when destroyed, which is what lets a Task be cancelled.
class Wait {
 public:
  using Hook = boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
  Hook queued;
  Hook timed;
  template <Hook Wait::* hook>
  using List = boost::intrusive::list<Wait, boost::intrusive::member_hook<Wait, Hook, hook>,
                                      boost::intrusive::constant_time_size<false>>;
  using Queue = List<&Wait::queued>;

  Wait(Loop& loop, Queue& queue, Micros timeout) : loop_(&loop), queue_(&queue), timeout_(timeout) {}
  Wait(const Wait& other) : Wait(*other.loop_, *other.queue_, other.timeout_) {}
  Wait& operator=(const Wait&) = delete;

  [[nodiscard]] bool await_ready() const noexcept { return false; }
  void await_suspend(std::coroutine_handle<> handle);
  /// False if the timeout passed first.
  bool await_resume() const noexcept { return !expired_; }

  /// Resumes it here and now.
  void resume();

 private:
  friend class Loop;
  Loop* loop_;
  Queue* queue_;
  Micros timeout_;
  Clock::time_point deadline_;
  std::coroutine_handle<> handle_;
  bool expired_ = false;
};

/// One thread's event loop. Only post() and stop() may be called from other threads.
class Loop {
 public:
  Loop();
  ~Loop();

  /// Runs until stop().
  void run();
  /// Runs until the task has ended.
  template <class T>
  T run(Task<T> task) {
    while (task.running()) run_one();
    return task.result();
  }
  void stop();
  void post(std::move_only_function<void()> work);

  /// Resumes after the work that is ready now.
  Wait yield();
  /// Resumes once no socket has work ready, or after `most_rounds` of such work. It never lets the thread
  /// sleep.
  Task<> yield_while_busy(int most_rounds);
  /// Precise, unlike timeouts, which one coarse timer finds some 10 ms late.
  Task<> sleep(Micros span);
  /// Runs `work` on a thread of its own, and rethrows what it throws. Cancelling waits for it.
  Task<> offload(std::move_only_function<void()> work);

  /// Lets those in the queue go on after the work that is ready now.
  void wake(Wait::Queue& queue);
  boost::asio::io_context& context();

 private:
  friend class Edges;
  friend class Wait;
  void run_one();
  void watch(Wait& wait);
  void sweep_by(Clock::time_point deadline);
  void sweep();
  void schedule_ready();

  struct State;
  std::unique_ptr<State> state_;
  bool saw_edge_ = false;
};

/// A condition variable for the coroutines of one loop: a notification with no waiter is lost.
class Event {
 public:
  explicit Event(Loop& loop) : loop_(loop) {}

  /// `co_await` gives false if the timeout passed first.
  Wait wait(Micros timeout = no_timeout) { return {loop_, waiting_, timeout}; }
  /// The waiters go on after the caller has suspended.
  void notify() { loop_.wake(waiting_); }

 private:
  Loop& loop_;
  Wait::Queue waiting_;
};

/// Owns tasks that nobody awaits. Each is freed when it ends, or cancelled with the group.
class TaskGroup {
 public:
  explicit TaskGroup(Loop& loop);

  /// What the task throws is logged.
  void add(Task<> task);
  [[nodiscard]] std::size_t size() const { return running_.size(); }
  void cancel();

 private:
  using Tasks = std::list<Task<>>;
  Task<> own(Task<> task, Tasks::iterator place);
  Task<> free_ended();

  Event some_ended_;
  Tasks running_;
  Tasks ended_;
  Task<> reaper_;
};

/// Delivers POSIX signals to a coroutine.
class Signals {
 public:
  Signals(Loop& loop, const std::vector<int>& numbers);
  ~Signals();

  Task<int> next();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace penstock::net
