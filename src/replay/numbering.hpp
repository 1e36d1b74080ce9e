#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

namespace penstock::replay {

/// Hashes text, and values without padding by their bytes.
struct BytesHash {
  using is_transparent = void;

  template <class Value>
  std::size_t operator()(const Value& value) const {
    if constexpr (std::is_convertible_v<Value, std::string_view>) {
      return std::hash<std::string_view>{}(value);
    } else if constexpr (std::is_integral_v<Value>) {
      return value;  // The map mixes it.
    } else {
      static_assert(std::has_unique_object_representations_v<Value>);
      return (*this)(std::string_view(reinterpret_cast<const char*>(&value), sizeof value));
    }
  }
};

template <class Key, class Value>
using HashMap = boost::unordered_flat_map<Key, Value, BytesHash, std::equal_to<>>;

/// Numbers distinct values from zero, so that a request need hold only the number.
template <class Value>
class Numbering {
 public:
  template <class Like>
  std::uint32_t number(const Like& value) {
    if (const auto found = numbers_.find(value); found != numbers_.end()) return found->second;
    const std::uint32_t next = size();
    numbers_.emplace(values_.emplace_back(value), next);
    return next;
  }

  template <class Like>
  [[nodiscard]] bool contains(const Like& value) const {
    return numbers_.contains(value);
  }

  const Value& operator[](std::uint32_t number) const { return values_[number]; }
  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(values_.size()); }

 private:
  HashMap<Value, std::uint32_t> numbers_;
  std::vector<Value> values_;
};

}  // namespace penstock::replay
