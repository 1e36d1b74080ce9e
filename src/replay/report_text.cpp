#include <fmt/format.h>

#include "penstock/replay/report.hpp"
#include "timestamp.hpp"
#include "wording.hpp"

namespace penstock::replay {
namespace {

constexpr std::size_t rows_shown = 15;

std::string when(Span span) {
  return span.empty() ? "" : fmt::format("{} to {}", format_time(span.first), format_time(span.last));
}

std::string summary(const Report& report) {
  std::vector<Row> rows;
  const auto add = [&](std::string name, std::uint64_t count, std::string remark) {
    rows.push_back({std::move(name), grouped(count), share(count, report.requests), std::move(remark)});
  };
  add("allowed", report.allowed, "");
  if (report.delayed > 0) {
    add("  after a delay", report.delayed,
        fmt::format("of up to {:.3f} s", std::chrono::duration<double>(report.longest_delay).count()));
  }
  if (report.shadow_refused > 0) add("  over a shadow limit", report.shadow_refused, "");
  add("refused", report.refused,
      fmt::format("from {} ({} of all)", counted(report.clients_refused, "client"),
                  share(report.clients_refused, report.clients)));
  if (report.rejected > 0) add("rejected", report.rejected, "before any limit was asked");
  return fmt::format("{} from {}, {}\n\n{}", counted(report.requests, "request"),
                     counted(report.clients, "client"), when(report.span), table(rows, "<>><", "  "));
}

std::string limits(const Report& report) {
  if (report.limits.empty()) return "";
  std::vector<Row> rows{{"LIMIT", "RULE", "REQUESTS", "REFUSED", "SHARE", "CLIENTS", "WHEN"}};
  std::string unjudged;
  for (const LimitReport& limit : report.limits) {
    rows.push_back({limit.name + (limit.shadow ? " (shadow)" : "") + (limit.lacks.empty() ? "" : " *"),
                    limit.rule, grouped(limit.requests), grouped(limit.refused),
                    share(limit.refused, limit.requests), grouped(limit.clients_refused),
                    when(limit.refusals)});
    for (const std::string& lack : limit.lacks)
      unjudged += fmt::format("  {}: {}\n", limit.name, printable(lack));
  }
  if (!unjudged.empty()) unjudged.insert(0, "\n* The log holds too little to judge these limits:\n");
  return "\n" + table(rows, "<<>>>><") + unjudged;
}

/// A heading and the first rows.
std::string excerpt(std::vector<Row> rows, std::string_view alignment) {
  if (rows.size() == 1) return "";
  const bool cut = rows.size() > rows_shown + 1;
  if (cut) rows.resize(rows_shown + 1);
  return "\n" + table(rows, alignment) + (cut ? "... more with --json or --html\n" : "");
}

std::string routes(const Report& report) {
  std::vector<Row> rows{{"ROUTE", "REQUESTS", "REFUSED", "SHARE"}};
  for (const RouteReport& route : report.routes) {
    rows.push_back({route.match.empty() ? "(no route)" : printable(route.match), grouped(route.requests),
                    grouped(route.refused), share(route.refused, route.requests)});
  }
  return excerpt(std::move(rows), "<>>>");
}

std::string clients(const Report& report) {
  std::vector<Row> rows{{"CLIENT", "REQUESTS", "REFUSED", "SHADOW", "BY", "WHEN"}};
  for (const ClientReport& client : report.most_refused) {
    rows.push_back({printable(client.name), grouped(client.requests), grouped(client.refused),
                    grouped(client.shadow_refused), fmt::to_string(fmt::join(client.limits, ", ")),
                    when(client.refusals)});
  }
  if (report.shadow_refused > 0) return excerpt(std::move(rows), "<>>><<");
  for (Row& row : rows) row.erase(row.begin() + 3);
  return excerpt(std::move(rows), "<>><<");
}

std::string remarks(const Report& report) {
  std::string out;
  for (const std::string& note : report.notes) out += fmt::format("\nNote: {}\n", note);
  const Reading& reading = report.reading;
  if (reading.skipped == 0) return out;
  out += fmt::format("\nSkipped {} with no request{}:\n", counted(reading.skipped, "line"),
                     reading.skipped > reading.first_skipped.size() ? ", starting with" : "");
  for (const SkippedLine& line : reading.first_skipped) out += fmt::format("  {}\n", reading.describe(line));
  return out;
}

}  // namespace

std::string to_text(const Report& report) {
  return summary(report) + limits(report) + routes(report) + clients(report) + remarks(report);
}

}  // namespace penstock::replay
