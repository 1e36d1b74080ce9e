#include <fmt/format.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <system_error>

#include "penstock/cli/commands.hpp"
#include "penstock/replay/simulation.hpp"

namespace penstock::cli {
namespace {

/// `--html *.log` would otherwise write over the first log.
void require_page_name(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error) || std::filesystem::is_empty(path, error)) return;
  const auto extension = lowercase(std::filesystem::path(path).extension().string());
  if (extension != ".html" && extension != ".htm" && std::ifstream(path).peek() != '<') {
    throw std::runtime_error(printable(path) +
                             ": --html would write over it, and it is no page; name another file");
  }
}

void write_page(const std::string& path, const replay::Report& report) {
  std::ofstream page(path, std::ios::binary);
  if (!(page << to_html(report) << std::flush)) {
    throw std::system_error(errno, std::generic_category(), printable(path));
  }
}

/// With standard output taken by the decisions, what they rest on still has to be said.
void warn(const replay::Report& report) {
  for (const replay::SkippedLine& line : report.reading.first_skipped) {
    fmt::print(stderr, "skipped {}\n", report.reading.describe(line));
  }
  if (const auto more = report.reading.skipped - report.reading.first_skipped.size(); more > 0) {
    fmt::print(stderr, "skipped {} more\n", more);
  }
  for (const replay::LimitReport& limit : report.limits) {
    for (const std::string& lack : limit.lacks) {
      fmt::print(stderr, "too little to judge {}: {}\n", limit.name, printable(lack));
    }
  }
  for (const std::string& note : report.notes) fmt::print(stderr, "{}\n", note);
}

}  // namespace

int simulate(const Source& source, const SimulateOptions& options) {
  require_page_name(options.html);
  const config::Config config = config::load(source.file, source.flags);
  replay::Simulation simulation(config);
  auto reading = replay::read_logs(options.logs, [&](const replay::Entry& entry) { simulation.add(entry); });

  replay::Simulation::Options wanted{.peaks = !options.html.empty()};
  if (options.decisions) wanted.on_decision = [](std::string_view line) { std::cout << line; };
  const replay::Report report = std::move(simulation).run(std::move(reading), wanted);

  if (!options.html.empty()) write_page(options.html, report);
  if (options.decisions) {
    warn(report);
  } else {
    std::cout << (options.json ? to_json(report) : to_text(report));
  }
  if (!std::cout.flush()) throw std::system_error(errno, std::generic_category(), "standard output");
  return 0;
}

}  // namespace penstock::cli
