#include "timestamp.hpp"

#include <cctz/time_zone.h>

#include <array>

#include "penstock/base/text.hpp"

namespace penstock::replay {
namespace {

namespace chrono = std::chrono;

/// Reads from the left. A mismatch is remembered, so that the caller checks once, at the end.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool matched_all() const { return good_ && rest_.empty(); }

  bool skip(std::string_view any_of) {
    const bool found = !rest_.empty() && any_of.contains(rest_.front());
    if (found) rest_.remove_prefix(1);
    return found;
  }

  void expect(std::string_view any_of) { good_ &= skip(any_of); }

  unsigned number(int digits, unsigned most) {
    unsigned value = 0;
    for (; digits > 0 && at_digit(); --digits) value = value * 10 + take_digit();
    good_ &= digits == 0 && value <= most;
    return value;
  }

  chrono::year year() { return chrono::year(static_cast<int>(number(4, 9999))); }

  chrono::month month_name() {
    static constexpr std::array<std::string_view, 12> names{"jan", "feb", "mar", "apr", "may", "jun",
                                                            "jul", "aug", "sep", "oct", "nov", "dec"};
    const auto name = rest_.substr(0, 3);
    rest_.remove_prefix(name.size());
    const auto* found = std::ranges::find_if(names, [&](auto known) { return iequals(known, name); });
    return chrono::month(static_cast<unsigned>(found - names.begin()) + 1);
  }

  Micros time_of_day() {
    Micros time = chrono::hours(number(2, 23));
    expect(":");
    time += chrono::minutes(number(2, 59));
    expect(":");
    time += chrono::seconds(number(2, 60));
    if (skip(".,")) {
      for (Micros place(100'000); at_digit(); place /= 10) time += place * take_digit();
    }
    return time;
  }

  Micros zone_offset() {
    skip(" ");
    if (skip("Zz")) return {};
    const bool west = skip("-");
    if (!west) expect("+");
    Micros offset = chrono::hours(number(2, 23));
    skip(":");
    if (!rest_.empty()) offset += chrono::minutes(number(2, 59));
    return west ? -offset : offset;
  }

 private:
  [[nodiscard]] bool at_digit() const {
    return !rest_.empty() && rest_.front() >= '0' && rest_.front() <= '9';
  }

  unsigned take_digit() {
    const unsigned digit = rest_.front() - '0';
    rest_.remove_prefix(1);
    return digit;
  }

  std::string_view rest_;
  bool good_ = true;
};

chrono::year_month_day common_log_date(Scanner& scanner) {
  const chrono::day day(scanner.number(2, 31));
  scanner.expect("/");
  const auto month = scanner.month_name();
  scanner.expect("/");
  return scanner.year() / month / day;
}

chrono::year_month_day iso_date(Scanner& scanner) {
  const auto year = scanner.year();
  scanner.expect("-");
  const chrono::month month(scanner.number(2, 12));
  scanner.expect("-");
  return year / month / chrono::day(scanner.number(2, 31));
}

}  // namespace

std::optional<Time> parse_timestamp(std::string_view text) {
  Scanner scanner(text);
  const auto date = text.size() > 2 && text[2] == '/' ? common_log_date(scanner) : iso_date(scanner);
  scanner.expect(":Tt ");
  Micros since_midnight = scanner.time_of_day();
  since_midnight -= scanner.zone_offset();
  if (!scanner.matched_all() || !date.ok()) return std::nullopt;
  const Time time = chrono::sys_days(date) + since_midnight;
  return time >= Time{} ? std::optional(time) : std::nullopt;
}

std::string format_time(Time time) { return cctz::format("%Y-%m-%dT%H:%M:%SZ", time, cctz::utc_time_zone()); }

}  // namespace penstock::replay
