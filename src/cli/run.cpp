#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <csignal>

#include "penstock/cli/commands.hpp"
#include "penstock/proxy/server.hpp"
#include "penstock/telemetry/line_writer.hpp"
#include "penstock/telemetry/process_log.hpp"

namespace penstock::cli {
namespace {

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string addresses_of(const std::vector<config::Listener>& listeners) {
  std::string text;
  for (const config::Listener& listener : listeners) {
    if (!text.empty()) text += ", ";
    text += (listener.certificates.empty() ? "http://" : "https://") + listener.address.text();
  }
  return text;
}

}  // namespace

int run(const Source& source) {
  std::signal(SIGPIPE, SIG_IGN);
  raise_descriptor_limit();
  const telemetry::ProcessLog log;
  net::Loop loop;
  net::Signals signals(loop, {SIGTERM, SIGINT});

  const auto config = std::make_shared<const config::Config>(config::load(source.file, source.flags));
  const config::Settings& settings = config->settings;
  telemetry::ProcessLog::set_level(settings.log.level);
  store::Shared counters(settings.store, settings.max_keys);
  telemetry::Hub telemetry;
  telemetry.access_log().open(settings.log.access);
  proxy::Server server(config, counters, telemetry);
  spdlog::info("listening on {}", addresses_of(settings.listeners));

  loop.run(signals.next());
  spdlog::info("draining");
  loop.run(server.drain(loop));
  return 0;
}

}  // namespace penstock::cli
