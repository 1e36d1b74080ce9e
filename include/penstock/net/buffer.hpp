#pragma once

#include <array>
#include <memory>
#include <span>

#include "penstock/net/stream.hpp"

namespace penstock::net {

/// Bytes read and not yet consumed. It borrows its memory from the thread only while it needs it.
class Buffer {
 public:
  static constexpr std::size_t capacity = std::size_t{66} * 1024;

  [[nodiscard]] std::span<char> unread() const { return unread_; }
  [[nodiscard]] bool empty() const { return unread_.empty(); }
  [[nodiscard]] bool full() const { return unread_.size() == capacity; }
  /// Consumed bytes stay where they are until the next fill() or trim().
  void consume(std::size_t count) { unread_ = unread_.subspan(count); }

  /// Reads what has arrived. It must not be full.
  Transfer fill(Stream& stream);
  /// Gives the memory back if nothing is unread.
  void trim() {
    if (empty()) block_.reset();
  }

  using Block = std::array<char, capacity>;

 private:
  struct GiveBack {
    void operator()(Block* block) const;
  };
  std::unique_ptr<Block, GiveBack> block_;
  std::span<char> unread_;
};

}  // namespace penstock::net
