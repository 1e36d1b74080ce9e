#include "penstock/replay/log.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <limits>
#include <set>
#include <stdexcept>

#include "line_parser.hpp"
#include "line_source.hpp"
#include "progress.hpp"

namespace penstock::replay {
namespace {

constexpr std::size_t skipped_lines_shown = 5;
constexpr std::size_t excerpt_size = 100;

/// `access.log access.log*` names one file twice, and so does a link.
std::vector<std::string> without_repeats(std::span<const std::string> paths) {
  std::vector<std::string> distinct;
  std::set<std::pair<dev_t, ino_t>> seen;
  for (const std::string& path : paths) {
    struct stat file{};
    if (::stat(path.c_str(), &file) != 0 || seen.emplace(file.st_dev, file.st_ino).second)
      distinct.push_back(path);
  }
  return distinct;
}

/// Zero if the size of any is unknown.
std::uint64_t total_size(std::span<const std::string> paths) {
  std::uint64_t total = 0;
  for (const std::string& path : paths) {
    std::error_code error;
    total += std::filesystem::file_size(path, error);
    if (error) return 0;
  }
  return total;
}

std::string_view without_padding(std::string_view line) {
  // Files that were joined have a byte order mark in the middle, and copytruncate leaves NULs in front.
  if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\0'; };
  while (!line.empty() && is_blank(line.front())) line.remove_prefix(1);
  while (!line.empty() && is_blank(line.back())) line.remove_suffix(1);
  return line;
}

/// It stops short of a query and of headers, which may hold keys.
std::string excerpt_of(std::string_view line) {
  const auto size = std::min({excerpt_size, line.find('?'), line.find("\"headers\"")});
  return printable(line.substr(0, size)) + (size < line.size() ? "..." : "");
}

class LogReader {
 public:
  LogReader(std::uint64_t size, const std::function<void(const Entry&)>& visit)
      : visit_(visit), progress_("Reading", size) {}

  void read(const std::string& path) {
    const LogFile& file = reading_.files.emplace_back(LogFile{.name = path == "-" ? "standard input" : path});
    try {
      first_flaw_.reset();
      read_lines(path);
      if (file.requests == 0 && first_flaw_) {
        throw std::runtime_error(fmt::format("no line holds a request; line {}: {}: {}", first_flaw_->line,
                                             first_flaw_->reason, first_flaw_->excerpt));
      }
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("{}: {}", printable(file.name), error.what()));
    }
  }

  Reading finish() {
    if (std::ranges::all_of(reading_.files, [](const LogFile& file) { return file.requests == 0; })) {
      throw std::runtime_error(printable(reading_.files.front().name) +
                               ": it is empty; give a log with requests in it");
    }
    return std::move(reading_);
  }

 private:
  void read_lines(const std::string& path) {
    LineSource source(path);
    std::uint32_t number = 0;
    while (const auto line = source.next()) {
      if (++number == 0) throw std::runtime_error("it has more than 4,294,967,295 lines; split it");
      if (number % Progress::lines_per_update == 0) progress_.show(bytes_before_ + source.bytes_read());
      read_line(*line, number);
    }
    bytes_before_ += source.bytes_read();
  }

  void read_line(std::string_view whole, std::uint32_t number) {
    const auto line = without_padding(whole);
    if (line.empty()) return;
    Entry entry{.file = static_cast<std::uint16_t>(reading_.files.size() - 1), .line = number};
    const Flaw flaw = whole.size() >= LineSource::max_line ? "longer than 256 KiB"
                      : line.front() == '{'                ? json_.parse(line, entry)
                                                           : common_.parse(line, entry);
    if (flaw) return skip(entry, *flaw, line);
    LogFile& file = reading_.files.back();
    ++file.requests;
    file.first = std::min(file.first, entry.time);
    file.last = std::max(file.last, entry.time);
    visit_(entry);
  }

  void skip(const Entry& entry, std::string_view reason, std::string_view line) {
    const bool shown = ++reading_.skipped <= skipped_lines_shown;
    if (first_flaw_ && !shown) return;
    const SkippedLine skipped{entry.file, entry.line, reason, excerpt_of(line)};
    if (!first_flaw_) first_flaw_ = skipped;
    if (shown) reading_.first_skipped.push_back(skipped);
  }

  const std::function<void(const Entry&)>& visit_;
  Progress progress_;
  CommonLogParser common_;
  JsonLogParser json_;
  Reading reading_;
  std::optional<SkippedLine> first_flaw_;  ///< Of the current file.
  std::uint64_t bytes_before_ = 0;
};

}  // namespace

std::string Reading::describe(const SkippedLine& skipped_line) const {
  return fmt::format("{}:{}: {}: {}", printable(files[skipped_line.file].name), skipped_line.line,
                     skipped_line.reason, skipped_line.excerpt);
}

Reading read_logs(std::span<const std::string> paths, const std::function<void(const Entry&)>& visit) {
  if (paths.size() > std::numeric_limits<std::uint16_t>::max()) {
    throw std::runtime_error("more than 65,535 logs; pipe them in through zcat -f");
  }
  const auto distinct = without_repeats(paths);
  LogReader reader(total_size(distinct), visit);
  for (const std::string& path : distinct) reader.read(path);
  return reader.finish();
}

}  // namespace penstock::replay
