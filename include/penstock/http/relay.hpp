#pragma once

#include <functional>

#include "penstock/http/reader.hpp"
#include "penstock/http/writer.hpp"

namespace penstock::http {

struct Relayed {
  Trouble reading = Trouble::none;
  std::error_code writing;

  [[nodiscard]] bool whole() const { return reading == Trouble::none && !writing; }
};

/// Is shown each piece before it is sent on.
using BodyWatcher = std::function<void(std::string_view piece, bool last)>;

/// Passes on the rest of a body as it arrives, reading no faster than the other side takes it. The head must
/// have been sent. A body that is cut short is left without its end.
net::Task<Relayed> relay_body(Reader& from, Writer& to, BodyWatcher watcher = {});

/// Passes bytes both ways, those read ahead first, until both sides have closed, one fails, or neither has
/// sent any for `silence`.
net::Task<> tunnel(Connection& one, Connection& other, Micros silence);

}  // namespace penstock::http
