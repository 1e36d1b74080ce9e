#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "penstock/base/address.hpp"
#include "penstock/base/field.hpp"

namespace penstock::policy {

/// The address in one entry of a forwarding field, which may have quotes, brackets, a zone or a port.
std::optional<Address> parse_forwarded_address(std::string_view entry);

/// The client behind the trusted `peer`: the rightmost entry of `header` that is not trusted, or the leftmost
/// if all are. An entry that is no address ends the search at the proxy that wrote it.
Address forwarded_client(Fields fields, std::string_view header, const Address& peer,
                         std::span<const Cidr> trusted);

}  // namespace penstock::policy
