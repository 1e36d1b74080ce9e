#include <gmock/gmock.h>

#include "admin/exposition.hpp"
#include "admin/history.hpp"

namespace penstock::admin {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(Exposition, ALabelCannotEndItsLineOrBreakTheEncoding) {
  Exposition out;
  out.family("things_total", "counter", "Things.");
  out.sample({{"a", "x\"} 1\n\xff"}, {"b", "é"}}, 7);
  EXPECT_THAT(out.take(), testing::EndsWith(R"(penstock_things_total{a="x\"} 1\\x0a\\xff",b="é"} 7)"
                                            "\n"));
}

TEST(Exposition, AHistogramIsCumulativeAndInSeconds) {
  telemetry::Histogram histogram;
  for (const Micros span : {100us, 200us, Micros(1h)}) histogram.add(span);
  Exposition out;
  out.histogram("wait_seconds", "Waits.", histogram);
  const std::string text = out.take();
  EXPECT_THAT(text, HasSubstr("_bucket{le=\"0.0001\"} 1\npenstock_wait_seconds_bucket{le=\"0.00025\"} 2\n"));
  EXPECT_THAT(text,
              testing::EndsWith(
                  "{le=\"+Inf\"} 3\npenstock_wait_seconds_sum 3600.0003\npenstock_wait_seconds_count 3\n"));
}

TEST(History, GivesRatesOverTheLastTenSamplesAndKeepsFiveMinutes) {
  History history;
  telemetry::Totals totals;
  history.sample(totals, {}, {});
  EXPECT_EQ(history.rates().all.admitted, 0);
  for (int step = 1; step <= 400; ++step) {
    totals.requests[{"/a", "free"}][telemetry::Result::admitted] += 6;
    totals.requests[{"/a", "pro"}][telemetry::Result::admitted] += 4;
    if (step > 395) totals.decisions["few"][{"/a", "free"}][telemetry::Decision::refused] += 8;
    history.sample(totals, Clock::time_point(2s * step), {});
  }
  EXPECT_EQ(history.rates().routes.at("/a").admitted, 5);
  EXPECT_EQ(history.rates().limits.at("few").refused, 2);
  EXPECT_EQ(history.totals().all.admitted, 4000);
  EXPECT_EQ(history.points().size(), 300U);
  EXPECT_EQ(history.points().back().rate.admitted, 5);
}

}  // namespace
}  // namespace penstock::admin
