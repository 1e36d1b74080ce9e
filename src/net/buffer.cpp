#include "penstock/net/buffer.hpp"

#include <cstring>

#include "penstock/net/spares.hpp"

namespace penstock::net {
namespace {

thread_local Spares<Buffer::Block> spare_blocks(64);

}  // namespace

void Buffer::GiveBack::operator()(Block* block) const { spare_blocks.give(std::unique_ptr<Block>(block)); }

Transfer Buffer::fill(Stream& stream) {
  if (!block_) block_.reset(spare_blocks.take().release());
  if (!block_) block_.reset(new Block);
  const std::span<char> all(*block_);
  if (!empty()) std::memmove(all.data(), unread_.data(), unread_.size());
  const Transfer got = stream.read_now(all.subspan(unread_.size()));
  unread_ = all.first(unread_.size() + got.bytes);
  return got;
}

}  // namespace penstock::net
