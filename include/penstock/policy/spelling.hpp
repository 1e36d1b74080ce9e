#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// The many ways to write one host, path or value, each brought to one form.
namespace penstock::policy {

/// Appends `text` with its `%XX` decoded. A `%` that starts no escape stands for itself.
void append_decoded(std::string& out, std::string_view text, bool plus_is_space = false);

/// Folds letter case, in all of Unicode. Bytes that are not UTF-8 stay.
void fold_case(std::string& text);

/// A body field's value as it is counted and compared: without blanks around it, and case-folded.
void make_plain_value(std::string& text);

/// A Host without its port or a final dot. Its letter case stays.
std::string_view bare_host(std::string_view host);

using Segments = std::span<const std::string_view>;

/// Stands in a segment for `%2F`, `%5C` or `\`, which only some backends take for a slash.
inline constexpr char soft_slash = '\0';

/// One segment, decoded and case-folded.
std::string plain_segment(std::string_view written);

/// What `{name}` captures of a plain segment: `042.json` at the end of a path is `42`.
std::string_view captured_value(std::string_view segment, bool last);

std::string path_text(Segments segments);

/// The paths that backends may take one request path for. Most have one.
class PathReadings {
 public:
  /// False if backends disagree on the path in a way that no set of readings covers.
  [[nodiscard]] bool read(std::string_view path);

  [[nodiscard]] std::size_t size() const { return ends_.size(); }
  /// The first is the standard reading, with dot segments resolved.
  [[nodiscard]] Segments operator[](std::size_t index) const;

 private:
  enum class Dots { resolve, resolve_over_empty, keep };

  bool read_plain(std::string_view path);
  bool read_unusual(std::string_view path);
  void add_reading(bool split_soft, bool strip_parameters, Dots dots);

  std::string text_;
  std::vector<std::string_view> segments_;  ///< Of all readings, one after another.
  std::vector<std::size_t> ends_;
};

}  // namespace penstock::policy
