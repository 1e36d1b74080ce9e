#include "metrics.hpp"

#include "exposition.hpp"

namespace penstock::admin {
namespace {

using telemetry::Totals;

std::uint64_t unix_seconds(Time time) {
  return std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
}

/// The first two outcomes are always written, so that rate() sees the first refusal too. The rare ones appear
/// when they happen, which keeps the number of series down.
bool is_written(std::size_t outcome, std::uint64_t count) { return outcome < 2 || count > 0; }

void add_requests(Exposition& out, const Totals& totals) {
  out.family("requests_total", "counter", "Requests that have ended.");
  for (const auto& [place, counts] : totals.requests) {
    for (std::size_t i = 0; i < counts.values.size(); ++i) {
      if (!is_written(i, counts.values[i])) continue;
      out.sample({{"route", place.route}, {"plan", place.plan}, {"result", telemetry::result_names[i]}},
                 counts.values[i]);
    }
  }
  out.family("decisions_total", "counter", "What each limit did to a request.");
  for (const auto& [limit, places] : totals.decisions) {
    for (const auto& [place, counts] : places) {
      for (std::size_t i = 0; i < counts.values.size(); ++i) {
        if (!is_written(i, counts.values[i])) continue;
        out.sample({{"limit", limit},
                    {"route", place.route},
                    {"plan", place.plan},
                    {"outcome", telemetry::decision_names[i]}},
                   counts.values[i]);
      }
    }
  }
  out.family("responses_total", "counter", "Answers by status, the upstream's included.");
  for (const auto& [status, count] : totals.statuses) out.sample({{"code", std::to_string(status)}}, count);

  out.histogram("request_duration_seconds", "From a request's head to its answer's last byte.",
                totals.duration);
  out.histogram("decision_duration_seconds", "Waiting for the store's decision.", totals.store_time);
  out.histogram("queue_delay_seconds", "The wait of requests that a limit delayed.", totals.delay);
  out.gauge("connections", "Clients' open connections.",
            totals.connections_opened - totals.connections_closed);
  out.counter("connections_total", "Clients' connections.", totals.connections_opened);
  out.counter("access_log_dropped_lines_total", "Lines that could not be written.",
              totals.access_lines_dropped);
}

void add_upstreams(Exposition& out, const Totals& totals,
                   const std::vector<proxy::UpstreamStatus>& upstreams) {
  out.family("upstream_requests_total", "counter", "Requests for an upstream, by how it failed.");
  for (const auto& [name, upstream] : totals.upstreams) {
    for (std::size_t i = 0; i < telemetry::fault_names.size(); ++i) {
      out.sample({{"upstream", name}, {"fault", telemetry::fault_names[i]}}, upstream.requests.values[i]);
    }
  }
  out.family("upstream_duration_seconds", "histogram", "Until the head of an upstream's answer.");
  for (const auto& [name, upstream] : totals.upstreams) out.sample({{"upstream", name}}, upstream.time);

  const auto gauge = [&](std::string_view name, std::string_view help, auto member) {
    out.family(name, "gauge", help);
    for (const auto& upstream : upstreams) {
      out.sample({{"upstream", upstream.name}}, static_cast<std::uint64_t>(upstream.*member));
    }
  };
  gauge("upstream_servers", "An upstream's servers.", &proxy::UpstreamStatus::servers);
  gauge("upstream_servers_down", "Servers that are left out for failing.",
        &proxy::UpstreamStatus::servers_down);
  gauge("upstream_in_flight", "Running requests, under max_in_flight only.",
        &proxy::UpstreamStatus::in_flight);
}

void add_store(Exposition& out, const store::Status& store, std::size_t max_keys) {
  out.gauge("store_up", "Whether Redis, with all of its shards, can be used. 1 in memory.", store.up);
  out.family("store_server_up", "gauge", "Whether one Redis primary can be used.");
  for (const auto& server : store.servers) out.sample({{"server", server.address}}, server.up);
  out.counter("store_calls_total", "Script calls sent to Redis. One carries many requests.", store.calls);
  out.counter("store_errors_total", "Failed calls and connections, and damaged values.", store.errors);
  out.counter("store_fallbacks_total", "Requests decided by on_failure.", store.fallbacks);
  out.counter("store_remembered_refusals_total", "Requests refused without asking Redis.",
              store.remembered_refusals);
  out.gauge("table_keys", "Counters held in this process.", store.table.keys);
  out.gauge("table_max_keys", "The most counters that this process holds.", max_keys);
  out.counter("table_evictions_total", "Counters dropped for room before they expired.", store.table.evicted);
  out.counter("table_exhausted_evictions_total", "Evicted counters that had nothing left.",
              store.table.evicted_exhausted);
}

void add_control(Exposition& out, const control::Status& status) {
  out.family("config_reloads_total", "counter", "Reloads of the file.");
  out.sample({{"result", "applied"}}, status.reloads);
  out.sample({{"result", "failed"}}, status.failed_reloads);
  out.gauge("config_last_reload_successful", "0 while the file on disk is refused.", status.fault.empty());
  out.gauge("config_loaded_timestamp_seconds", "When the file in force was read.",
            unix_seconds(status.loaded_at));
  out.gauge("config_restart_needed", "1 while the file has a change that needs a restart.",
            !status.needs_restart.empty());
  if (status.jwks.configured)
    out.gauge("jwks_up", "Whether the last fetch of jwks_url gave keys.", status.jwks.up);
}

}  // namespace

std::string metrics_text(const Instance& instance) {
  Exposition out;
  const Totals& totals = instance.telemetry.collect();
  add_requests(out, totals);
  add_upstreams(out, totals, instance.server.upstreams());
  add_store(out, instance.control.counters().status(), instance.control.snapshot()->settings.max_keys);
  add_control(out, instance.control.status());
  out.family("build_info", "gauge", "Always 1.");
  out.sample({{"version", PENSTOCK_VERSION}}, 1);
  out.gauge("start_time_seconds", "When this process started.", unix_seconds(instance.started));
  return out.take();
}

}  // namespace penstock::admin
