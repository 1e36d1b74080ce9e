#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::replay {

/// `4,775`.
std::string grouped(std::uint64_t number);
/// `1 request`, `4,775 requests`, `2 addresses`.
std::string counted(std::uint64_t number, std::string_view noun);
/// `2.5%`. Only none is `0%`, and only all `100%`.
std::string share(std::uint64_t part, std::uint64_t whole);

using Row = std::vector<std::string>;
/// Lines up printable cells. `alignment` has a `<` or a `>` for each column.
std::string table(const std::vector<Row>& rows, std::string_view alignment, std::string_view indent = "");

}  // namespace penstock::replay
