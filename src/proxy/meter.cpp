#include "meter.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <cmath>
#include <utility>

#include "penstock/limit/rule.hpp"

namespace penstock::proxy {
namespace {

constexpr std::size_t longest_token = 256;
constexpr std::string_view data_prefix = "data:";
constexpr int gzip_window = MAX_WBITS + 16;

constexpr std::array<bool, 256> set_of(std::string_view members) {
  std::array<bool, 256> set{};
  for (const unsigned char member : members) set[member] = true;
  return set;
}

}  // namespace

std::optional<std::int64_t> parse_figure(std::string_view text) {
  const auto number = parse_number<double>(text);
  if (!number || !(*number >= 0)) return std::nullopt;
  return static_cast<std::int64_t>(std::min(std::ceil(*number), static_cast<double>(limit::max_count)));
}

void JsonScanner::feed(std::string_view bytes) {
  static constexpr auto string_stops = set_of("\"\\\n");
  static constexpr auto off_path_stops = set_of("\"{}[]");
  while (!bytes.empty()) {
    // Most of a document is off the path, where only its strings and its depth matter.
    if (!on_path() && !escaped_) {
      const auto& stops = in_string_ ? string_stops : off_path_stops;
      bytes = {std::ranges::find_if(bytes, [&](unsigned char c) { return stops[c]; }), bytes.end()};
      if (bytes.empty()) return;
    }
    take(bytes.front());
    bytes.remove_prefix(1);
  }
}

void JsonScanner::take(char c) {
  if (in_string_) {
    in_string_ = c != '\n' && (escaped_ || c != '"');
    escaped_ = in_string_ && !escaped_ && c == '\\';
    if (!in_string_) return;
  } else if (c == '"') {
    in_string_ = true;
    return;
  } else if (c == '{' || c == '[' || c == '}' || c == ']' || c == ',' || c == ':') {
    return on_structure(c);
  } else if (c == ' ' || c == '\t' || c == '\r' || c == '\n') {
    return;
  }
  if (on_path() && token_.size() < longest_token) token_ += c;
}

void JsonScanner::on_structure(char c) {
  if (on_path()) end_token();
  if (c == '{' || c == '[') {
    const bool follows_path =
        levels_.empty() || (on_path() && levels_.back().matches && levels_.size() < path_.size());
    if (follows_path) {
      levels_.push_back({c == '[' ? std::optional<std::size_t>(0) : std::nullopt});
      enter_member();
    } else {
      ++off_path_depth_;
    }
  } else if (c == '}' || c == ']') {
    if (on_path()) {
      levels_.pop_back();
    } else if (off_path_depth_ > 0) {
      --off_path_depth_;
    }
  } else if (c == ',' && on_path()) {
    if (auto& index = levels_.back().index) ++*index;
    enter_member();
  }
}

void JsonScanner::enter_member() {
  Level& level = levels_.back();
  level.at_key = !level.index;
  level.matches = level.index && level.index == parse_number<std::size_t>(path_[levels_.size() - 1]);
}

void JsonScanner::end_token() {
  Level& level = levels_.back();
  if (std::exchange(level.at_key, false)) {
    level.matches = token_ == path_[levels_.size() - 1];
  } else if (level.matches && levels_.size() == path_.size()) {
    if (const auto found = parse_figure(token_)) figure_ = found;
  }
  token_.clear();
}

void JsonScanner::restart() {
  levels_.clear();
  off_path_depth_ = 0;
  token_.clear();
  in_string_ = escaped_ = false;
}

Meter::Meter(std::span<const std::string> path, Fields response)
    : scanner_(path),
      event_stream_(istarts_with(first_value(response, "content-type").value_or(""), "text/event-stream")) {
  const auto coding = first_value(response, "content-encoding").value_or("");
  if (!iequals(coding, "gzip") && !iequals(coding, "x-gzip")) return;
  inflater_ = std::make_unique<z_stream>();
  if (inflateInit2(inflater_.get(), gzip_window) != Z_OK) throw std::bad_alloc();
}

Meter::~Meter() {
  if (inflater_) inflateEnd(inflater_.get());
}

void Meter::feed(std::string_view bytes) {
  if (!inflater_) return feed_plain(bytes);
  z_stream& stream = *inflater_;
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  std::array<char, 16384> plain;
  for (int status = Z_OK; status == Z_OK;) {
    stream.next_out = reinterpret_cast<Bytef*>(plain.data());
    stream.avail_out = plain.size();
    status = inflate(&stream, Z_NO_FLUSH);
    feed_plain({plain.data(), plain.size() - stream.avail_out});
    if (status == Z_STREAM_END) status = inflateReset(&stream);  // Another member may follow.
  }
}

void Meter::feed_plain(std::string_view bytes) {
  if (!event_stream_) return scanner_.feed(bytes);
  while (!bytes.empty()) {
    const char c = bytes.front();
    std::size_t taken = 1;
    if (c == '\r' || c == '\n') {
      const bool same_line_end = c == '\n' && after_carriage_return_;
      if (line_start_.empty() && !same_line_end) scanner_.restart();
      line_start_.clear();
    } else if (line_start_.size() < data_prefix.size()) {
      line_start_ += c;
    } else {
      taken = static_cast<std::size_t>(
          std::ranges::find_if(bytes, [](char b) { return b == '\r' || b == '\n'; }) - bytes.begin());
      if (line_start_ == data_prefix) scanner_.feed(bytes.substr(0, taken));
    }
    after_carriage_return_ = c == '\r';
    bytes.remove_prefix(taken);
  }
}

}  // namespace penstock::proxy
