#pragma once

#include <memory>
#include <string>

#include "penstock/replay/log.hpp"

namespace penstock::replay {

/// Proposes limits by address that leave a log's ordinary clients alone.
class Suggestion {
 public:
  Suggestion();
  ~Suggestion();

  /// In any order.
  void add(const Entry& entry);
  /// A configuration, with the evidence in its comments. At least one request must have been added.
  std::string write(const Reading& reading) &&;

 private:
  struct Traffic;
  std::unique_ptr<Traffic> traffic_;
};

}  // namespace penstock::replay
