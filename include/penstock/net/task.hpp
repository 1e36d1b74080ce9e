#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "penstock/net/recycler.hpp"

namespace penstock::net {

namespace detail {

template <class T>
struct Returns {
  std::optional<T> value;
  void return_value(T returned) { value.emplace(std::move(returned)); }
  T take() { return std::move(*value); }
};

template <>
struct Returns<void> {
  void return_void() {}
  void take() {}
};

}  // namespace detail

/// A coroutine that starts at once and runs on its caller's thread. Await it for its result, or keep it
/// to let it run beside other work. Destroying it cancels it where it waits; it must not be running then.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::Returns<T> {
    std::coroutine_handle<> awaiting = std::noop_coroutine();
    std::exception_ptr thrown;

    static void* operator new(std::size_t size) { return allocate_block(size); }
    static void operator delete(void* frame, std::size_t size) noexcept { release_block(frame, size); }

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    auto final_suspend() noexcept {
      struct HandOver : std::suspend_always {
        std::coroutine_handle<> await_suspend(Handle done) noexcept { return done.promise().awaiting; }
      };
      return HandOver{};
    }
    void unhandled_exception() { thrown = std::current_exception(); }
  };

  Task() = default;
  /// A task that has ended already, and so needs no frame.
  template <class... Value>
  static Task ready(Value... value) {
    Task task;
    (task.ready_.return_value(std::move(value)), ...);
    return task;
  }
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})), ready_(std::move(other.ready_)) {}
  Task& operator=(Task other) noexcept {
    std::swap(handle_, other.handle_);
    ready_ = std::move(other.ready_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  [[nodiscard]] bool running() const { return handle_ && !handle_.done(); }

  /// The result of a task that has ended. Throws what it threw.
  T result() {
    if (!handle_) return ready_.take();
    if (handle_.promise().thrown) std::rethrow_exception(handle_.promise().thrown);
    return handle_.promise().take();
  }

  auto operator co_await() noexcept {
    struct Awaiter {
      Task* task;
      [[nodiscard]] bool await_ready() const noexcept { return !task->running(); }
      void await_suspend(std::coroutine_handle<> waiter) noexcept {
        task->handle_.promise().awaiting = waiter;
      }
      T await_resume() { return task->result(); }
    };
    return Awaiter{this};
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}
  Handle handle_;
  [[no_unique_address]] detail::Returns<T> ready_;
};

}  // namespace penstock::net
