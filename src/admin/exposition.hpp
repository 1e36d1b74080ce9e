#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "penstock/base/field.hpp"
#include "penstock/telemetry/totals.hpp"

namespace penstock::admin {

/// Writes Prometheus's text format. Every name gets the prefix `penstock_`.
class Exposition {
 public:
  using Labels = std::initializer_list<Field>;

  /// Begins a family. Its samples follow.
  void family(std::string_view name, std::string_view type, std::string_view help);
  void sample(Labels labels, std::uint64_t value);
  void sample(Labels labels, const telemetry::Histogram& histogram);

  // Families of one sample.
  void gauge(std::string_view name, std::string_view help, std::uint64_t value);
  void counter(std::string_view name, std::string_view help, std::uint64_t value);
  void histogram(std::string_view name, std::string_view help, const telemetry::Histogram& histogram);

  [[nodiscard]] std::string take() { return std::move(text_); }

 private:
  void line(std::string_view suffix, Labels labels, std::string_view bound, std::string_view value);

  std::string text_;
  std::string name_;
};

}  // namespace penstock::admin
