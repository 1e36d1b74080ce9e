#include "penstock/base/address.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>

#include "penstock/base/text.hpp"

namespace penstock {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr int v4_prefix_bits = 96;

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  std::array<char, INET6_ADDRSTRLEN> terminated{};
  if (text.size() >= terminated.size() || text.contains('\0')) return std::nullopt;
  std::ranges::copy(text, terminated.begin());
  if (std::array<std::uint8_t, 4> octets{}; inet_pton(AF_INET, terminated.data(), octets.data()) == 1) {
    return from_v4(octets);
  }
  if (Address address; inet_pton(AF_INET6, terminated.data(), address.bytes.data()) == 1) return address;
  return std::nullopt;
}

Address Address::from_v4(std::span<const std::uint8_t, 4> octets) {
  Address address;
  std::ranges::copy(octets, std::ranges::copy(v4_prefix, address.bytes.begin()).out);
  return address;
}

bool Address::is_v4() const { return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin()); }

bool Address::is_private() const {
  static const std::array ranges{
      *Cidr::parse("10.0.0.0/8"),  *Cidr::parse("172.16.0.0/12"),  *Cidr::parse("192.168.0.0/16"),
      *Cidr::parse("127.0.0.0/8"), *Cidr::parse("169.254.0.0/16"), *Cidr::parse("100.64.0.0/10"),
      *Cidr::parse("fc00::/7"),    *Cidr::parse("fe80::/10"),      *Cidr::parse("::1")};
  return any_contains(ranges, *this);
}

Address Address::masked(int bits) const {
  Address kept;
  const int whole = bits / 8;
  std::copy_n(bytes.begin(), whole, kept.bytes.begin());
  if (bits % 8 != 0) kept.bytes[whole] = bytes[whole] & static_cast<std::uint8_t>(0xff00 >> (bits % 8));
  return kept;
}

void Address::append_to(std::string& out) const {
  if (is_v4()) {
    // inet_ntop goes through sprintf, which is too slow for every request.
    for (std::size_t at = v4_prefix.size(); at < bytes.size(); ++at) {
      if (at > v4_prefix.size()) out += '.';
      append_number(out, bytes[at]);
    }
    return;
  }
  std::array<char, INET6_ADDRSTRLEN> written{};
  inet_ntop(AF_INET6, bytes.data(), written.data(), written.size());
  out += written.data();
}

std::string Address::text() const {
  std::string out;
  append_to(out);
  return out;
}

std::optional<Cidr> Cidr::parse(std::string_view text) {
  const auto slash = text.find('/');
  const auto address = Address::parse(text.substr(0, slash));
  if (!address) return std::nullopt;
  if (slash == std::string_view::npos) return Cidr{*address, 128};
  const auto length = parse_number<std::uint8_t>(text.substr(slash + 1));
  if (!length) return std::nullopt;
  const int bits = *length + (text.contains(':') ? 0 : v4_prefix_bits);
  if (bits > 128) return std::nullopt;
  return Cidr{address->masked(bits), bits};
}

bool any_contains(std::span<const Cidr> ranges, const Address& address) {
  return std::ranges::any_of(ranges, [&](const Cidr& range) { return range.contains(address); });
}

std::string HostPort::text() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

}  // namespace penstock
