#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <csignal>

#include "penstock/admin/listener.hpp"
#include "penstock/cli/commands.hpp"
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

void reopen_access_log(const admin::Instance& instance) {
  try {
    instance.telemetry.access_log().open(instance.control.snapshot()->settings.log.access);
  } catch (const std::system_error& fault) {
    spdlog::error("{}", fault.what());
  }
}

/// Changes all or nothing.
void put_in_force(const admin::Instance& instance, proxy::Server& server, const control::Snapshot& next,
                  bool reloaded) {
  if (!reloaded) return server.apply(next, false);
  instance.telemetry.access_log().open(next->settings.log.access);
  try {
    server.apply(next, true);
  } catch (const std::runtime_error&) {
    reopen_access_log(instance);
    throw;
  }
  telemetry::ProcessLog::set_level(next->settings.log.level);
}

/// Ends with the next signal that asks for an end.
net::Task<> obey_signals(net::Signals& signals, const admin::Instance& instance) {
  for (;;) {
    const int number = co_await signals.next();
    if (number == SIGTERM || number == SIGINT) co_return;
    reopen_access_log(instance);
    if (number == SIGHUP) instance.control.request_reload();
  }
}

net::Task<> notify_at_end(net::Task<> task, net::Event& ended) {
  co_await task;
  ended.notify();
}

net::Task<> first_to_end(net::Loop& loop, net::Task<> one, net::Task<> other) {
  net::Event ended(loop);
  const auto first = notify_at_end(std::move(one), ended);
  const auto second = notify_at_end(std::move(other), ended);
  if (first.running() && second.running()) co_await ended.wait();
}

}  // namespace

int run(const Source& source) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  raise_descriptor_limit();
  const telemetry::ProcessLog log;
  net::Loop loop;
  net::Signals signals(loop, {SIGTERM, SIGINT, SIGHUP, SIGUSR1});

  control::Controller control(loop, source.file, source.flags);
  const config::Settings settings = control.snapshot()->settings;
  telemetry::ProcessLog::set_level(settings.log.level);
  telemetry::Hub telemetry;
  telemetry.access_log().open(settings.log.access);
  std::optional<net::Acceptor> admin_socket;
  if (settings.admin.listen) admin_socket.emplace(loop, *settings.admin.listen);
  loop.run(control.prepare());

  proxy::Server server(control.snapshot(), control.counters(), telemetry);
  admin::Instance instance{control, telemetry, server};
  control.start(
      [&](const control::Snapshot& next, bool reloaded) { put_in_force(instance, server, next, reloaded); });
  std::optional<admin::Listener> admin;
  if (admin_socket) admin.emplace(loop, *admin_socket, instance);
  spdlog::info("listening on {}{}", addresses_of(settings.listeners),
               admin ? "; admin on http://" + settings.admin.listen->text() : "");

  loop.run(obey_signals(signals, instance));
  spdlog::info("draining");
  instance.draining = true;
  loop.run(first_to_end(loop, server.drain(loop), obey_signals(signals, instance)));
  return 0;
}

}  // namespace penstock::cli
