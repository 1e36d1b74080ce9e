#include "api.hpp"

#include <spdlog/spdlog.h>

#include "request.hpp"

namespace penstock::admin {
namespace {

using http::SimpleResponse;
using Kind = config::Override::Kind;

SimpleResponse no_content() { return {.status = 204}; }

bool uses_redis(const config::Config& config) {
  return config.settings.store.kind != config::Store::Kind::memory;
}

std::string_view noun(Kind kind) { return kind == Kind::plan ? "plan" : "consumer"; }

/// A large body can hold a fault in every few bytes.
std::string abridged(std::string_view faults) {
  constexpr std::size_t longest = 8192;
  const auto end = faults.find('\n', longest);
  return std::string(faults.substr(0, end)) + (end == std::string_view::npos ? "" : "\nand more");
}

std::string figures_json(const limit::Rule& rule, const limit::Verdict& verdict) {
  std::string figures = fmt::format(R"("limit":{},"remaining":{},"reset":{})", rule.capacity(),
                                    verdict.remaining, whole_seconds(verdict.reset));
  if (verdict.banned)
    figures += fmt::format(R"(,"banned":true,"retry_after":{})", whole_seconds(verdict.wait));
  return figures;
}

SimpleResponse describe(const control::Controller& control, Kind kind, std::string_view name) {
  auto text = config::describe(*control.snapshot(), kind, name);
  if (!text) throw Refusal(404, fmt::format("No {} has this name.", noun(kind)));
  return json(std::move(*text));
}

}  // namespace

net::Task<SimpleResponse> answer_usage(control::Controller& control, const http::SimpleRequest& request,
                                       std::string_view query) {
  require_method(request, "GET, DELETE");
  const control::Snapshot snapshot = control.snapshot();  // Keeps the rule through a reload.
  const limit::Charge counter = counter_named(*snapshot->policy, query);

  if (request.method == "DELETE") {
    if (counter.rule == nullptr) co_return no_content();
    const auto reset = co_await control.store().reset(counter);
    if (!reset) throw Refusal(503, reset.error().cause);
    std::string digest;
    append_base64url(digest, counter.client.view());
    spdlog::info("admin {} reset {} for {}", request.peer.text(), counter.rule->name, digest);
    co_return no_content();
  }

  std::string figures = R"("limit":null,"remaining":null,"reset":0,"unlimited":true)";
  if (counter.rule != nullptr) {
    const auto verdict = co_await control.store().usage(counter);
    if (!verdict) throw Refusal(503, verdict.error().cause);
    figures = figures_json(*counter.rule, *verdict);
  }
  co_return json(
      fmt::format(R"({{{},"scope":"{}"}})", figures, uses_redis(*snapshot) ? "fleet" : "instance"));
}

net::Task<SimpleResponse> answer_override(control::Controller& control, const http::SimpleRequest& request,
                                          Kind kind, std::string name) {
  require_method(request, "GET, PUT, DELETE");
  const bool erase = request.method == "DELETE";
  if (!erase && request.method != "PUT") co_return describe(control, kind, name);
  if (!uses_redis(*control.snapshot())) {
    throw Refusal(409, "Consumers and plans are kept in Redis; set store.redis, or edit the file.");
  }

  config::Override change{kind, name};
  if (!erase) change.json = request.body;
  net::Result<bool> existed;
  try {
    existed = co_await control.change(change);
  } catch (const config::Error& fault) {
    throw Refusal(400, abridged(fault.what()));
  } catch (const std::length_error& fault) {
    throw Refusal(413, fault.what());
  }
  if (!existed) throw Refusal(503, existed.error().cause);
  if (erase && !*existed) {
    throw Refusal(
        404, fmt::format("Redis holds no {} of this name; one of the file's is removed there.", noun(kind)));
  }
  spdlog::info("admin {} {} {} {}", request.peer.text(), erase ? "removed" : "stored", noun(kind),
               printable(name));
  if (erase) co_return no_content();
  co_return describe(control, kind, name);
}

}  // namespace penstock::admin
