#pragma once

#include <cstddef>

namespace penstock::net {

/// Small blocks from a bounded free list per thread, so that coroutine frames and pending waits cost no
/// allocation in the steady state.
void* allocate_block(std::size_t size);
void release_block(void* block, std::size_t size) noexcept;

}  // namespace penstock::net
