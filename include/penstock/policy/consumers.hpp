#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "penstock/policy/digest.hpp"

namespace penstock::policy {

/// A named client. What every request needs of it comes first.
struct Consumer {
  limit::Digest digest;  ///< Of the consumer alone, which is how most limits count it.
  std::optional<std::uint32_t> plan;
  std::vector<Numbers> limits;
  std::string name;
  std::vector<KeyHash> keys;
  std::vector<std::string> users;
  std::vector<Cidr> ranges;
};

/// A hash map whose copies share the shards that neither has changed.
template <class Key, class Value>
class SharedMap {
 public:
  /// An empty value if the key is absent.
  [[nodiscard]] const Value& find(const Key& key) const {
    static const Value none{};
    const auto& shard = shards_[shard_of(key)];
    if (!shard) return none;
    const auto found = shard->find(key);
    return found == shard->end() ? none : found->second;
  }
  void insert(const Key& key, Value value) { owned_shard(key).emplace(key, std::move(value)); }
  void erase(const Key& key) { owned_shard(key).erase(key); }

 private:
  struct Hash {
    std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>{}(text); }
    std::size_t operator()(const KeyHash& key) const { return (*this)(std::string_view(key.data(), 8)); }
    std::size_t operator()(const Cidr& range) const {
      return (*this)(std::string_view(reinterpret_cast<const char*>(range.base.bytes.data()), 16)) +
             range.bits;
    }
  };
  using Shard = boost::unordered_flat_map<Key, Value, Hash>;
  static constexpr std::size_t shard_count = 64;

  static std::size_t shard_of(const Key& key) { return Hash{}(key) % shard_count; }

  Shard& owned_shard(const Key& key) {
    auto& shard = shards_[shard_of(key)];
    if (shard.use_count() != 1) shard = shard ? std::make_shared<Shard>(*shard) : std::make_shared<Shard>();
    return *shard;
  }

  std::array<std::shared_ptr<Shard>, shard_count> shards_;
};

/// Finds consumers by name, key, user and address range. Cheap to copy and then change.
class Directory {
 public:
  /// Its name must be new. A key, user or range that another consumer has stays with that one.
  void add(std::shared_ptr<const Consumer> consumer);
  void remove(std::string_view name);

  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const Consumer* consumer_named(std::string_view name) const {
    return names_.find(name).get();
  }
  [[nodiscard]] const Consumer* consumer_with_key(const KeyHash& key) const { return keys_.find(key); }
  [[nodiscard]] const Consumer* consumer_with_user(std::string_view user) const { return users_.find(user); }
  [[nodiscard]] const Consumer* consumer_with_range(const Cidr& range) const { return ranges_.find(range); }
  /// Every Cidr::bits that a range has had, the narrowest first.
  [[nodiscard]] const std::vector<int>& range_lengths() const { return range_lengths_; }

 private:
  std::size_t size_ = 0;
  std::vector<int> range_lengths_;
  SharedMap<std::string_view, std::shared_ptr<const Consumer>> names_;
  SharedMap<KeyHash, const Consumer*> keys_;
  SharedMap<std::string_view, const Consumer*> users_;
  SharedMap<Cidr, const Consumer*> ranges_;
};

}  // namespace penstock::policy
