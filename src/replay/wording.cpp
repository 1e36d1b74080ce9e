#include "wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace penstock::replay {

std::string grouped(std::uint64_t number) {
  return number < 1000 ? std::to_string(number)
                       : fmt::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string counted(std::uint64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(number), noun, number == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

std::string share(std::uint64_t part, std::uint64_t whole) {
  if (part == 0) return "0%";
  if (part == whole) return "100%";
  const double percent = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
  return percent < 0.1 ? "<0.1%" : fmt::format("{:.1f}%", std::min(percent, 99.9));
}

std::string table(const std::vector<Row>& rows, std::string_view alignment, std::string_view indent) {
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (auto [cell, width] : std::views::zip(row, widths)) width = std::max(width, cell.size());
  }
  std::string out;
  for (const Row& row : rows) {
    out += indent;
    for (const auto [cell, width, side] : std::views::zip(row, widths, alignment)) {
      out += side == '<' ? fmt::format("{:<{}}  ", cell, width) : fmt::format("{:>{}}  ", cell, width);
    }
    out.erase(out.find_last_not_of(' ') + 1);
    out += '\n';
  }
  return out;
}

}  // namespace penstock::replay
