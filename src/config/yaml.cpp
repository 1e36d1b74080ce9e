#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>
#include <boost/nowide/utf/convert.hpp>

#include <sstream>

#include "penstock/base/text.hpp"
#include "tree_builder.hpp"

namespace penstock::config {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr auto no_break_fault = "YAML takes this no-break space for a letter; write a plain space";

Place place_of(const YAML::Mark& mark) { return {mark.line + 1, mark.column + 1}; }

Place place_at(std::string_view text, std::size_t offset) {
  const auto before = text.substr(0, offset);
  return {static_cast<int>(std::ranges::count(before, '\n')) + 1,
          static_cast<int>(offset - before.rfind('\n'))};
}

/// Gives up at what came with text copied from a web page, which the parser trips on only further down.
void blame_pasted_marks(std::string_view text, int last_line, TreeBuilder& builder) {
  for (int number = 1; number <= last_line && !text.empty(); ++number) {
    const auto line = take_until(text, '\n');
    if (line.starts_with("```")) builder.give_up({number, 1}, "this is a Markdown fence; remove the line");
    const auto indent = std::min(line.find_first_not_of(" -"), line.size());
    const auto first_word = line.substr(0, line.find_first_of(" #\"'", indent));
    if (const auto at = first_word.find("\u00a0"); at != npos) {
      builder.give_up({number, static_cast<int>(at) + 1}, no_break_fault);
    }
  }
}

class Events : public YAML::EventHandler {
 public:
  Events(std::string_view text, TreeBuilder& builder) : text_(text), builder_(builder) {}

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override { ended_ = true; }
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!ended_) builder_.add({.place = place_of(mark)}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    builder_.add_alias(start(mark, "?"), anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    // Indented with no-break spaces, a key is still valid YAML.
    if (tag == "?" && value.starts_with("\u00a0")) builder_.give_up(place_of(mark), no_break_fault);
    builder_.add({.kind = Node::Kind::text, .place = start(mark, tag), .text = value}, anchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    builder_.open(
        {.kind = Node::Kind::list, .braced = style == YAML::EmitterStyle::Flow, .place = start(mark, tag)},
        anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    builder_.open(
        {.kind = Node::Kind::map, .braced = style == YAML::EmitterStyle::Flow, .place = start(mark, tag)},
        anchor);
  }
  void OnSequenceEnd() override { builder_.close(); }
  void OnMapEnd() override { builder_.close(); }

 private:
  Place start(const YAML::Mark& mark, std::string_view tag) {
    if (ended_) {
      blame_pasted_marks(text_, place_of(mark).line, builder_);
      builder_.give_up(
          place_of(mark),
          "a second document starts here; remove the --- above it, or indent it as the first key is");
    }
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org")) {
      builder_.give_up(place_of(mark), "YAML reads a value that starts with ! as a tag; quote the value");
    }
    return place_of(mark);
  }

  std::string_view text_;
  TreeBuilder& builder_;
  bool ended_ = false;
};

/// Without a byte order mark. PowerShell writes UTF-16.
std::string as_utf8(std::string_view text) {
  const bool little = text.starts_with("\xff\xfe");
  if (!little && !text.starts_with("\xfe\xff"))
    return std::string(text.substr(text.starts_with("\ufeff") ? 3 : 0));
  std::u16string wide;
  for (std::size_t at = 2; at + 1 < text.size(); at += 2) {
    wide += static_cast<char16_t>(static_cast<unsigned char>(text[at + little]) << 8 |
                                  static_cast<unsigned char>(text[at + !little]));
  }
  return boost::nowide::utf::convert_string<char>(wide.data(), wide.data() + wide.size());
}

/// YAML takes a carriage return alone for a line end. yaml-cpp does not, and lets a comment run on.
std::string with_line_feeds(std::string text) {
  for (auto at = text.find('\r'); at != npos; at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  return text;
}

/// yaml-cpp may take in all that stands in brackets before it reports any, at some 300 bytes a token.
/// Brackets in quotes and comments count here too, hence the wide margin over `max_depth`.
void bound_brackets(std::string_view text, TreeBuilder& builder) {
  constexpr std::size_t most_open = 100'000;
  std::size_t open = 0;
  std::size_t values = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool opens = text[at] == '[' || text[at] == '{';
    if (opens) ++open;
    if (open == 0) continue;
    if (text[at] == ']' || text[at] == '}') --open;
    if (opens || text[at] == ',') ++values;
    if (open > most_open) builder.give_up_on_depth(place_at(text, at));
    if (values > max_values) builder.give_up_on_size(place_at(text, at));
  }
}

std::string_view line_of(std::string_view text, int number) {
  while (--number > 0 && !text.empty()) take_until(text, '\n');
  return take_until(text, '\n');
}

/// The parser notices an open quote only far below it.
std::optional<Place> open_quote(std::string_view text, int last_line) {
  for (int number = 1; number <= last_line && !text.empty(); ++number) {
    const auto line = take_until(text, '\n');
    const auto at = line.find_first_of("\"'#");
    if (at == npos || line[at] == '#' || (at > 0 && std::isalnum(static_cast<unsigned char>(line[at - 1]))))
      continue;
    if (std::ranges::count(line.substr(0, line.rfind(" #")), line[at]) % 2 == 1)
      return Place{number, static_cast<int>(at) + 1};
  }
  return std::nullopt;
}

std::string_view advice_for(std::string_view line) {
  const auto brace = line.find_first_of("{[");
  if (line.substr(0, line.find_first_not_of(" \t")).contains('\t')) return "indent with spaces, not tabs";
  if (brace != npos && line.find("${", brace) != npos)
    return "inside braces or brackets, quote the value: \"${VAR}\"";
  if (brace != npos && line.find("/{", brace) != npos)
    return "inside braces, quote the value: \"/users/{id}\"";
  if (line.contains(" *") || line.contains("[*")) return "quote the value if it starts with *";
  if (brace != npos)
    return "close each brace and bracket, and quote the value if it holds a comma, a colon or a brace";
  return "check the indentation, the colons and the closing brackets here and just above";
}

}  // namespace

Node read_yaml(std::string_view bytes, Faults& faults) {
  TreeBuilder builder(faults);
  const std::string text = with_line_feeds(as_utf8(bytes));
  bound_brackets(text, builder);
  // yaml-cpp lets an open quote run to the end of a file that ends in a line break.
  std::istringstream stream(text + "\n#");
  try {
    if (text.contains('\0')) builder.give_up({}, "the file holds a NUL byte; save it as UTF-8 text");
    YAML::Parser parser(stream);
    Events events(text, builder);
    // A stray comma makes empty documents for ever.
    for (int documents = 0; parser.HandleNextDocument(events); ++documents) {
      if (documents == 8) builder.give_up({}, "a stray comma or bracket follows the document; remove it");
    }
  } catch (const YAML::Exception& error) {
    const Place place = place_of(error.mark);
    blame_pasted_marks(text, place.line, builder);
    if (const auto quote = open_quote(text, place.line))
      builder.give_up(*quote, "this quote is never closed; close it on the same line");
    builder.give_up(place, fmt::format("this is not valid YAML ({}); {}", error.msg,
                                       advice_for(line_of(text, place.line))));
  }
  return builder.take();
}

}  // namespace penstock::config
