#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace penstock {

/// An IP address. IPv4 is held in its IPv4-mapped form, so both spellings are equal.
struct Address {
  std::array<std::uint8_t, 16> bytes{};

  /// A bare address: no brackets, port or zone.
  static std::optional<Address> parse(std::string_view text);
  static Address from_v4(std::span<const std::uint8_t, 4> octets);

  [[nodiscard]] bool is_v4() const;
  /// Loopback, link-local, or a range that is not routed on the internet.
  [[nodiscard]] bool is_private() const;
  /// Keeps the first `bits` of all 128.
  [[nodiscard]] Address masked(int bits) const;
  void append_to(std::string& out) const;
  [[nodiscard]] std::string text() const;

  auto operator<=>(const Address&) const = default;
};

struct Cidr {
  Address base;
  int bits = 128;  ///< Of all 128: an IPv4 /8 has 104.

  /// `10.0.0.0/8`, `2001:db8::/32` or a bare address.
  static std::optional<Cidr> parse(std::string_view text);
  [[nodiscard]] bool contains(const Address& address) const { return address.masked(bits) == base; }

  auto operator<=>(const Cidr&) const = default;
};

bool any_contains(std::span<const Cidr> ranges, const Address& address);

/// A name or an address without brackets, and a port.
struct HostPort {
  std::string host;
  std::uint16_t port = 0;

  /// `host:port`, with brackets around an IPv6 address.
  [[nodiscard]] std::string text() const;

  auto operator<=>(const HostPort&) const = default;
};

}  // namespace penstock
