#pragma once

#include <cstring>
#include <string>

#include "numbering.hpp"
#include "penstock/base/address.hpp"

namespace penstock::replay {

/// Clients as a report shows them: by name if they have one, else by address, and IPv6 by /64.
class Clients {
 public:
  std::uint32_t number(const Address& address, std::string_view name) {
    if (name.empty()) return addresses_.number(address.is_v4() ? address : address.masked(64));
    // No masked address looks like this.
    Address named{.bytes = {named_mark}};
    named.bytes.back() = named_mark;
    const std::uint32_t index = names_.number(name);
    std::memcpy(&named.bytes[1], &index, sizeof index);
    return addresses_.number(named);
  }

  /// Empty for a client that is known by its address.
  [[nodiscard]] std::string_view given_name(std::uint32_t number) const {
    const Address& address = addresses_[number];
    if (address.is_v4() || address.bytes.back() != named_mark) return {};
    std::uint32_t index = 0;
    std::memcpy(&index, &address.bytes[1], sizeof index);
    return names_[index];
  }

  [[nodiscard]] std::string name(std::uint32_t number) const {
    if (const auto given = given_name(number); !given.empty()) return std::string(given);
    return addresses_[number].text() + (addresses_[number].is_v4() ? "" : "/64");
  }

  /// For a client with a name, one that stands in for it.
  [[nodiscard]] const Address& address(std::uint32_t number) const { return addresses_[number]; }
  [[nodiscard]] std::uint32_t size() const { return addresses_.size(); }
  void close() { addresses_.close(); }

 private:
  static constexpr std::uint8_t named_mark = 0xff;

  Numbering<Address> addresses_;
  Numbering<std::string> names_;
};

}  // namespace penstock::replay
