#include "penstock/policy/consumers.hpp"

namespace penstock::policy {

void Directory::add(std::shared_ptr<const Consumer> consumer) {
  for (const KeyHash& key : consumer->keys) keys_.insert(key, consumer.get());
  for (const std::string& user : consumer->users) users_.insert(user, consumer.get());
  for (const Cidr& range : consumer->ranges) {
    ranges_.insert(range, consumer.get());
    const auto place = std::ranges::lower_bound(range_lengths_, range.bits, std::greater{});
    if (place == range_lengths_.end() || *place != range.bits) range_lengths_.insert(place, range.bits);
  }
  const std::string_view name = consumer->name;
  names_.insert(name, std::move(consumer));
  ++size_;
}

void Directory::remove(std::string_view name) {
  const auto consumer = names_.find(name);
  if (!consumer) return;
  const auto release = [&](auto& map, const auto& held) {
    for (const auto& key : held) {
      if (map.find(key) == consumer.get()) map.erase(key);
    }
  };
  release(keys_, consumer->keys);
  release(users_, consumer->users);
  release(ranges_, consumer->ranges);
  names_.erase(name);
  --size_;
}

}  // namespace penstock::policy
