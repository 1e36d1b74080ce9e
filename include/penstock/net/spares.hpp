#pragma once

#include <memory>
#include <vector>

namespace penstock::net {

/// Objects that are dear to make, kept for their next use. The last one given back is taken first, since
/// it is still in the CPU's cache.
template <class T>
class Spares {
 public:
  explicit Spares(std::size_t most) : most_(most) {}

  /// Null if there is none.
  std::unique_ptr<T> take() {
    if (kept_.empty()) return nullptr;
    auto spare = std::move(kept_.back());
    kept_.pop_back();
    return spare;
  }

  void give(std::unique_ptr<T> spare) {
    if (kept_.size() < most_) kept_.push_back(std::move(spare));
  }

 private:
  std::size_t most_;
  std::vector<std::unique_ptr<T>> kept_;
};

}  // namespace penstock::net
