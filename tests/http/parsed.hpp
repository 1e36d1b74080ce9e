#pragma once

#include <string>

#include "penstock/http/parser.hpp"

namespace penstock::http {

/// Feeds one message to a parser, `step` bytes at a time, as a socket would.
struct Parsed {
  Parsed(Kind kind, std::string_view input, std::size_t step = 1 << 20, bool answers_head = false)
      : parser(kind) {
    parser.start(answers_head);
    while (!input.empty() && !parser.done() && !parser.fault()) {
      rest += input.substr(0, step);
      input.remove_prefix(std::min(step, input.size()));
      if (!parser.has_head()) rest.erase(0, parser.parse_head(rest));
      if (!parser.has_head()) continue;
      const auto decoded = parser.parse_body(rest);
      body += decoded.body;
      rest.erase(0, decoded.consumed);
    }
    rest += input;
  }

  [[nodiscard]] int fault() const { return parser.fault() ? parser.fault()->status : 0; }
  [[nodiscard]] std::string fields() const {
    std::string all;
    for (const Field& field : parser.head().fields)
      all.append(field.name).append("=").append(field.value).append(";");
    return all;
  }

  Parser parser;
  std::string body;
  std::string rest;
};

}  // namespace penstock::http
