#pragma once

#include <memory>
#include <tuple>

#include "penstock/net/loop.hpp"

// What joins Asio's completion handlers to our coroutines.
namespace penstock::net {

/// Resumes, here and now, those that wait in the queue.
void resume_all(Wait::Queue& queue);

/// The end of one asynchronous operation. Its handler may outlive a cancelled waiter.
template <class... Values>
class Completion {
 public:
  explicit Completion(Loop& loop) : loop_(loop) {}

  auto handler() {
    return [shared = shared_](Values... values) {
      shared->values = {std::move(values)...};
      resume_all(shared->waiting);
    };
  }
  Wait wait(Micros timeout = no_timeout) { return {loop_, shared_->waiting, timeout}; }
  std::tuple<Values...>& values() { return shared_->values; }

 private:
  struct Shared {
    Wait::Queue waiting;
    std::tuple<Values...> values;
  };
  Loop& loop_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

template <class T>
struct RecyclingAllocator {
  using value_type = T;

  RecyclingAllocator() = default;
  template <class Other>
  explicit RecyclingAllocator(const RecyclingAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_block(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) { release_block(block, count * sizeof(T)); }
  bool operator==(const RecyclingAllocator&) const = default;
};

/// A handler whose operation Asio keeps in a recycled block. Asio's own cache holds only two.
template <class Handler>
struct Recycled : Handler {
  using allocator_type = RecyclingAllocator<void>;
  [[nodiscard]] allocator_type get_allocator() const noexcept { return {}; }
};

template <class Handler>
Recycled(Handler) -> Recycled<Handler>;

}  // namespace penstock::net
