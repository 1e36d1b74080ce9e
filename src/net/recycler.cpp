#include "penstock/net/recycler.hpp"

#include <array>
#include <new>
#include <utility>

namespace penstock::net {
namespace {

constexpr std::size_t granule = 64;
constexpr std::size_t most_kept = 512;
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t largest_kept = 0;  // Recycling would hide a use after free.
#else
constexpr std::size_t largest_kept = 2048;
#endif

struct FreeBlock {
  FreeBlock* next;
};

struct FreeList {
  FreeBlock* first = nullptr;
  std::size_t length = 0;
};

thread_local constinit std::array<FreeList, largest_kept / granule + 1> free_lists{};

constexpr std::size_t granules(std::size_t size) { return (size + granule - 1) / granule; }

}  // namespace

void* allocate_block(std::size_t size) {
  if (size > largest_kept) return ::operator new(size);
  FreeList& list = free_lists[granules(size)];
  if (list.first == nullptr) return ::operator new(granules(size) * granule);
  --list.length;
  return std::exchange(list.first, list.first->next);
}

void release_block(void* block, std::size_t size) noexcept {
  if (size > largest_kept || free_lists[granules(size)].length == most_kept) {
    ::operator delete(block);
    return;
  }
  FreeList& list = free_lists[granules(size)];
  list.first = new (block) FreeBlock{list.first};
  ++list.length;
}

}  // namespace penstock::net
