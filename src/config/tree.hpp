#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::config {

inline constexpr std::size_t max_file_size = std::size_t{64} << 20;
inline constexpr std::size_t max_depth = 32;
inline constexpr std::size_t max_values = 4'000'000;

/// Counted from one. Line zero: the value did not come from a file.
struct Place {
  int line = 0;
  int column = 0;
};

/// A value of a document, with the key that it stands under.
struct Node {
  enum class Kind : std::uint8_t { empty, text, list, map };

  Kind kind = Kind::empty;
  bool braced = false;         ///< Written in `{}` or `[]`.
  bool omitted = false;        ///< A `${VAR:-}` that came to nothing, and so counts as not written.
  bool reported = false;       ///< It has its fault, and more would only be noise.
  const char* flag = nullptr;  ///< The command-line flag that set it.
  Place place;
  Place key_place;
  std::string key;  ///< A list's items have the list's.
  std::string text;
  std::vector<Node> items;
};

/// Gathers what is wrong with one document.
class Faults {
 public:
  /// With no `file`, a fault is placed by the name of its field.
  explicit Faults(std::string file = {}) : file_(std::move(file)) {}

  void add(Place place, std::string_view message);
  void add(const Node& node, Place place, std::string_view message);
  [[nodiscard]] std::size_t count() const { return faults_.size(); }
  /// Throws Error, with the faults in the order of the file.
  [[noreturn]] void raise();
  void raise_if_any() {
    if (!faults_.empty()) raise();
  }

 private:
  struct Fault {
    Place place;
    std::string line;
  };

  std::string file_;
  std::vector<Fault> faults_;
};

/// Each throws Error if the text is not one well-formed document within the bounds above.
Node read_yaml(std::string_view bytes, Faults& faults);
Node read_json(std::string_view text, Faults& faults);

/// Replaces `${VAR}` and `${VAR:-default}` in values. `$${` stands for `${`.
void expand_variables(Node& node, Faults& faults);

}  // namespace penstock::config
