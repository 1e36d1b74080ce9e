#include "penstock/net/proxy_protocol.hpp"

#include <cstring>

#include "penstock/base/text.hpp"

namespace penstock::net {
namespace {

using State = ProxyHeader::State;
using namespace std::string_view_literals;

constexpr auto text_signature = "PROXY "sv;
constexpr auto binary_signature = "\r\n\r\n\0\r\nQUIT\n"sv;
constexpr std::size_t longest_text = 107;
constexpr std::size_t binary_preamble = 16;

ProxyHeader parse_text(std::string_view bytes) {
  const auto end = bytes.substr(0, longest_text).find("\r\n");
  if (end == std::string_view::npos)
    return {bytes.size() < longest_text ? State::incomplete : State::invalid};
  std::string_view words = bytes.substr(text_signature.size(), end - text_signature.size());
  const auto family = take_until(words, ' ');
  if (family == "UNKNOWN") return {State::complete, end + 2};
  const auto source = Address::parse(take_until(words, ' '));
  const bool valid =
      (family == "TCP4" || family == "TCP6") && source && Address::parse(take_until(words, ' ')) &&
      parse_number<std::uint16_t>(take_until(words, ' ')) && parse_number<std::uint16_t>(words);
  return {valid ? State::complete : State::invalid, end + 2, source};
}

ProxyHeader parse_binary(std::string_view bytes) {
  if (bytes.size() < binary_preamble) return {};
  const auto octet = [&](std::size_t at) -> std::size_t { return static_cast<std::uint8_t>(bytes[at]); };
  constexpr std::size_t local = 0x20, proxied = 0x21, inet = 1, inet6 = 2;
  if (octet(12) != local && octet(12) != proxied) return {State::invalid};
  const std::size_t payload = octet(14) << 8 | octet(15);
  if (bytes.size() < binary_preamble + payload) return {};

  ProxyHeader header{State::complete, binary_preamble + payload};
  const std::size_t family = octet(13) >> 4;
  if (octet(12) == local || (family != inet && family != inet6)) return header;
  const std::size_t width = family == inet ? 4 : 16;
  if (payload < 2 * width + 4) return {State::invalid};
  Address source;
  std::memcpy(source.bytes.data(), bytes.data() + binary_preamble, width);
  header.source = family == inet ? Address::from_v4(std::span(source.bytes).first<4>()) : source;
  return header;
}

}  // namespace

ProxyHeader parse_proxy_header(std::string_view bytes) {
  if (bytes.starts_with(text_signature)) return parse_text(bytes);
  if (bytes.starts_with(binary_signature)) return parse_binary(bytes);
  return {text_signature.starts_with(bytes) || binary_signature.starts_with(bytes) ? State::incomplete
                                                                                   : State::invalid};
}

Task<ProxyHeader> read_proxy_header(Stream& stream, Micros timeout) {
  const auto deadline = Clock::now() + timeout;
  std::string bytes;
  ProxyHeader header;
  while (header.state == State::incomplete) {
    const bool in_time = co_await stream.readable(time_until(deadline));
    std::array<char, 512> peeked{};
    const Transfer got = stream.peek_now(peeked);
    if (in_time && got.would_block()) continue;
    if (got.bytes == 0) break;
    const auto consumed = bytes.size();
    bytes.append(peeked.data(), got.bytes);
    header = parse_proxy_header(bytes);
    stream.read_now(
        std::span(peeked).first(header.state == State::complete ? header.length - consumed : got.bytes));
  }
  co_return header;
}

}  // namespace penstock::net
