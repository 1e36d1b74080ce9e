#pragma once

#include <boost/endian/conversion.hpp>

#include <string>

#include "numbering.hpp"
#include "penstock/base/address.hpp"

namespace penstock::replay {

/// An IPv6 /64 as a number. IPv4 addresses and names take the multicast range, from which no request comes.
using ClientId = std::uint64_t;

/// Clients as a report shows them: by name if they have one, else by address, and IPv6 by /64.
class Clients {
 public:
  ClientId identify(const Address& address, std::string_view name) {
    if (!name.empty()) return named | names_.number(name);
    if (address.is_v4()) return version_4 | boost::endian::load_big_u32(&address.bytes[12]);
    const ClientId network = boost::endian::load_big_u64(address.bytes.data());
    return network < version_4 ? network : identify(address, address.masked(64).text() + "/64");
  }

  /// For a client with a name, one that stands in for it.
  static Address address(ClientId client) {
    Address address;
    boost::endian::store_big_u64(address.bytes.data(), client);
    return client >= version_4 && client < named ? Address::from_v4(std::span(address.bytes).subspan<4, 4>())
                                                 : address;
  }

  /// Empty for a client that is known by its address.
  [[nodiscard]] std::string_view given_name(ClientId client) const {
    return client >= named ? names_[static_cast<std::uint32_t>(client)] : std::string_view();
  }

  [[nodiscard]] std::string name(ClientId client) const {
    if (client >= named) return std::string(given_name(client));
    return address(client).text() + (client >= version_4 ? "" : "/64");
  }

 private:
  static constexpr ClientId version_4 = 0xff00'0000'0000'0000;
  static constexpr ClientId named = 0xff01'0000'0000'0000;

  Numbering<std::string> names_;
};

}  // namespace penstock::replay
