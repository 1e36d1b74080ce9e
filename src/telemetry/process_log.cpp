#include "penstock/telemetry/process_log.hpp"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <mutex>

#include "penstock/telemetry/line_writer.hpp"

namespace penstock::telemetry {
namespace {

constexpr std::size_t max_backlog = 1 << 20;

class StderrSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  StderrSink() { writer_.open("stderr"); }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t formatted;
    formatter_->format(message, formatted);
    std::string line(formatted.data(), formatted.size());
    writer_.submit(line);
  }
  void flush_() override {}

  LineWriter writer_{max_backlog};
};

}  // namespace

ProcessLog::ProcessLog() {
  auto logger = std::make_shared<spdlog::logger>("", std::make_shared<StderrSink>());
  logger->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  spdlog::set_default_logger(std::move(logger));
}

ProcessLog::~ProcessLog() { spdlog::default_logger()->sinks().clear(); }

void ProcessLog::set_level(const std::string& level) { spdlog::set_level(spdlog::level::from_str(level)); }

}  // namespace penstock::telemetry
