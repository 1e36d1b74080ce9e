#include "exposition.hpp"

#include <fmt/format.h>

namespace penstock::admin {
namespace {

std::string seconds(std::int64_t micros) { return fmt::to_string(static_cast<double>(micros) / 1e6); }

void append_label(std::string& out, const Field& label) {
  out += label.name;
  out += "=\"";
  // One byte that is not UTF-8 would make Prometheus refuse the whole scrape.
  for (const char c : printable(label.value)) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  out += "\",";
}

}  // namespace

void Exposition::family(std::string_view name, std::string_view type, std::string_view help) {
  name_ = fmt::format("penstock_{}", name);
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
}

void Exposition::line(std::string_view suffix, Labels labels, std::string_view bound,
                      std::string_view value) {
  text_ += name_;
  text_ += suffix;
  if (labels.size() > 0 || !bound.empty()) {
    text_ += '{';
    for (const Field& label : labels) append_label(text_, label);
    if (!bound.empty()) append_label(text_, {"le", bound});
    text_.back() = '}';
  }
  text_ += ' ';
  text_ += value;
  text_ += '\n';
}

void Exposition::sample(Labels labels, std::uint64_t value) { line("", labels, "", std::to_string(value)); }

void Exposition::sample(Labels labels, const telemetry::Histogram& histogram) {
  constexpr auto& bounds = telemetry::Histogram::bounds;
  std::uint64_t count = 0;
  for (std::size_t i = 0; i <= bounds.size(); ++i) {
    count += histogram.buckets[i];
    line("_bucket", labels, i < bounds.size() ? seconds(bounds[i]) : "+Inf", std::to_string(count));
  }
  line("_sum", labels, "", seconds(histogram.sum.count()));
  line("_count", labels, "", std::to_string(count));
}

void Exposition::gauge(std::string_view name, std::string_view help, std::uint64_t value) {
  family(name, "gauge", help);
  sample({}, value);
}

void Exposition::counter(std::string_view name, std::string_view help, std::uint64_t value) {
  family(name, "counter", help);
  sample({}, value);
}

void Exposition::histogram(std::string_view name, std::string_view help,
                           const telemetry::Histogram& histogram) {
  family(name, "histogram", help);
  sample({}, histogram);
}

}  // namespace penstock::admin
