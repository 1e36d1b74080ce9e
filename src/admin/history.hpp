#pragma once

#include <deque>
#include <map>
#include <string>

#include "penstock/telemetry/totals.hpp"

namespace penstock::admin {

/// A count of requests, or requests a second.
struct Flow {
  double admitted = 0;
  double refused = 0;
  double shadow_refused = 0;
};

/// Turns totals, sampled about once a second, into the rates that the dashboard shows.
class History {
 public:
  struct Point {
    Time time;
    Flow rate;
  };
  struct Flows {
    Flow all;
    std::map<std::string, Flow> limits;
    std::map<std::string, Flow> routes;
  };

  void sample(const telemetry::Totals& totals, Clock::time_point now, Time wall);

  /// The last 300 samples.
  [[nodiscard]] const std::deque<Point>& points() const { return points_; }
  /// Since the start. Needs a sample.
  [[nodiscard]] const Flows& totals() const { return recent_.back().totals; }
  /// Over the last ten samples. Needs a sample.
  [[nodiscard]] Flows rates() const;

 private:
  struct Sample {
    Clock::time_point time;
    Flows totals;
  };

  std::deque<Sample> recent_;
  std::deque<Point> points_;
};

}  // namespace penstock::admin
