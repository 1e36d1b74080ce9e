#include <fmt/format.h>
#include <boost/json/basic_parser_impl.hpp>

#include "tree_builder.hpp"

namespace penstock::config {
namespace {

class Events {
 public:
  static constexpr std::size_t max_object_size = max_values, max_array_size = max_values,
                               max_key_size = max_file_size, max_string_size = max_file_size;
  using Code = boost::json::error_code;
  using Text = boost::json::string_view;

  explicit Events(TreeBuilder& builder) : builder_(builder) {}

  bool on_object_begin(Code&) { return open(Node::Kind::map); }
  bool on_array_begin(Code&) { return open(Node::Kind::list); }
  bool on_object_end(std::size_t, Code&) { return close(); }
  bool on_array_end(std::size_t, Code&) { return close(); }
  bool on_key_part(Text text, std::size_t, Code&) { return extend(text); }
  bool on_string_part(Text text, std::size_t, Code&) { return extend(text); }
  bool on_number_part(Text text, Code&) { return extend(text); }
  bool on_key(Text text, std::size_t, Code&) { return finish(text); }
  bool on_string(Text text, std::size_t, Code&) { return finish(text); }
  bool on_int64(std::int64_t, Text text, Code&) { return finish(text); }
  bool on_uint64(std::uint64_t, Text text, Code&) { return finish(text); }
  bool on_double(double, Text text, Code&) { return finish(text); }
  bool on_bool(bool truth, Code&) { return finish(truth ? "true" : "false"); }
  bool on_null(Code&) { return finish("", Node::Kind::empty); }
  bool on_document_begin(Code&) { return true; }
  bool on_document_end(Code&) { return true; }
  bool on_comment_part(Text, Code&) { return true; }
  bool on_comment(Text, Code&) { return true; }

 private:
  bool open(Node::Kind kind) {
    builder_.open({.kind = kind});
    return true;
  }
  bool close() {
    builder_.close();
    return true;
  }
  bool extend(Text text) {
    text_.append(text.data(), text.size());
    return true;
  }
  bool finish(Text text, Node::Kind kind = Node::Kind::text) {
    extend(text);
    builder_.add({.kind = kind, .text = std::exchange(text_, {})});
    return true;
  }

  TreeBuilder& builder_;
  std::string text_;
};

}  // namespace

Node read_json(std::string_view text, Faults& faults) {
  TreeBuilder builder(faults);
  boost::json::basic_parser<Events> parser(boost::json::parse_options{}, builder);
  boost::json::error_code error;
  const std::size_t read = parser.write_some(false, text.data(), text.size(), error);
  if (error || read < text.size()) {
    builder.give_up({}, fmt::format("the JSON is not valid at byte {} ({}); write one object", read + 1,
                                    error ? error.message() : "more follows the value"));
  }
  return builder.take();
}

}  // namespace penstock::config
