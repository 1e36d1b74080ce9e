#include <fmt/format.h>

#include "penstock/replay/report.hpp"
#include "timestamp.hpp"

namespace penstock::embedded {
extern const std::string_view chart_js, report_js, report_page;
}

namespace penstock::replay {
namespace {

std::string string_json(std::string_view text) {
  std::string out;
  append_json_string(out, text);
  return out;
}

template <class Item, class Write>
std::string list(const std::vector<Item>& items, Write write) {
  std::vector<std::string> written;
  for (const Item& item : items) written.push_back(write(item));
  return fmt::format("[{}]", fmt::join(written, ","));
}

double seconds(Micros span) { return std::chrono::duration<double>(span).count(); }

std::string span_json(Span span) {
  if (span.empty()) return "null";
  return fmt::format(R"({{"first":"{}","last":"{}"}})", format_time(span.first), format_time(span.last));
}

std::string peak_json(const Peak& peak) {
  return fmt::format(R"({{"rank":{},"demand":{},"allowance":{}}})", peak.rank, peak.demand, peak.allowance);
}

std::string limit_json(const LimitReport& limit) {
  return fmt::format(R"({{"name":{},"rule":{},"shadow":{},"requests":{},"refused":{},"delayed":{},)"
                     R"("clients_refused":{},"refusals":{},"judged":{},"lacks":{}{}}})",
                     string_json(limit.name), string_json(limit.rule), limit.shadow, limit.requests,
                     limit.refused, limit.delayed, limit.clients_refused, span_json(limit.refusals),
                     limit.lacks.empty(), list(limit.lacks, string_json),
                     limit.peaks.empty() ? "" : R"(,"peaks":)" + list(limit.peaks, peak_json));
}

std::string route_json(const RouteReport& route) {
  return fmt::format(R"({{"match":{},"requests":{},"refused":{}}})",
                     route.match.empty() ? "null" : string_json(route.match), route.requests, route.refused);
}

std::string client_json(const ClientReport& client) {
  return fmt::format(
      R"({{"client":{},"requests":{},"refused":{},"shadow_refused":{},"limits":{},"refusals":{}}})",
      string_json(client.name), client.requests, client.refused, client.shadow_refused,
      list(client.limits, string_json), span_json(client.refusals));
}

std::string timeline_json(const Timeline& timeline) {
  const auto series = [&](std::uint64_t Timeline::Slot::* figure) {
    return list(timeline.slots, [&](const Timeline::Slot& slot) { return std::to_string(slot.*figure); });
  };
  return fmt::format(R"({{"start":"{}","step":{},"requests":{},"refused":{},"shadow_refused":{}}})",
                     format_time(timeline.start), whole_seconds(timeline.step),
                     series(&Timeline::Slot::requests), series(&Timeline::Slot::refused),
                     series(&Timeline::Slot::shadow_refused));
}

std::string skipped_json(const Reading& reading) {
  return list(reading.first_skipped, [&](const SkippedLine& line) {
    return fmt::format(R"({{"file":{},"line":{},"reason":{},"text":{}}})",
                       string_json(reading.files[line.file].name), line.line, string_json(line.reason),
                       string_json(line.excerpt));
  });
}

}  // namespace

std::string to_json(const Report& report) {
  return fmt::format(
      R"({{"requests":{},"allowed":{},"refused":{},"skipped":{},"rejected":{},"delayed":{},)"
      R"("shadow_refused":{},"longest_delay":{},"span":{},"clients":{},"clients_refused":{},)"
      R"("limits":{},"routes":{},"most_refused":{},"timeline":{},"first_skipped":{},"notes":{}}})"
      "\n",
      report.requests, report.allowed, report.refused, report.reading.skipped, report.rejected,
      report.delayed, report.shadow_refused, seconds(report.longest_delay), span_json(report.span),
      report.clients, report.clients_refused, list(report.limits, limit_json),
      list(report.routes, route_json), list(report.most_refused, client_json), timeline_json(report.timeline),
      skipped_json(report.reading), list(report.notes, string_json));
}

std::string to_html(const Report& report) {
  // Without a `<`, text from the log cannot end the script element that holds it.
  std::string data;
  for (const char c : to_json(report)) data += c == '<' ? "\\u003c" : std::string_view(&c, 1);

  std::string page(embedded::report_page);
  const auto fill = [&](std::string_view mark, std::string_view text) {
    page.replace(page.find(mark), mark.size(), text);
  };
  fill("@CHART_JS@", embedded::chart_js);
  fill("@REPORT_JS@", embedded::report_js);
  fill("@REPORT@", data);  // Last, since a log may hold what looks like a mark.
  return page;
}

}  // namespace penstock::replay
