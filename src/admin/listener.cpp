#include "penstock/admin/listener.hpp"

#include <sys/socket.h>

#include "api.hpp"
#include "metrics.hpp"
#include "overview.hpp"
#include "request.hpp"

namespace penstock::embedded {
extern const std::string_view chart_js, dashboard_css, dashboard_html, dashboard_js, openapi_yaml;
}

namespace penstock::admin {
namespace {

using namespace std::chrono_literals;
using http::SimpleRequest;
using http::SimpleResponse;

constexpr std::size_t max_connections = 256;

struct Asset {
  std::string_view path;
  std::string_view type;
  const std::string_view* body;
};

constexpr std::array assets{
    Asset{"/", "text/html; charset=utf-8", &embedded::dashboard_html},
    Asset{"/dashboard.css", "text/css; charset=utf-8", &embedded::dashboard_css},
    Asset{"/dashboard.js", "text/javascript; charset=utf-8", &embedded::dashboard_js},
    Asset{"/chart.js", "text/javascript; charset=utf-8", &embedded::chart_js},
    Asset{"/openapi.yaml", "application/yaml", &embedded::openapi_yaml},
};

/// When each connection, by its descriptor, was opened or last sent a request.
using LastAsked = std::map<int, Clock::time_point>;

/// A connection's entry in LastAsked. It must go with the socket, whose descriptor will be used again.
class Seat {
 public:
  Seat(LastAsked& all, int descriptor) : all_(all), descriptor_(descriptor) {
    all[descriptor] = Clock::now();
  }
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;
  ~Seat() { all_.erase(descriptor_); }

  void note_request() const {
    if (const auto entry = all_.find(descriptor_); entry != all_.end()) entry->second = Clock::now();
  }

 private:
  LastAsked& all_;
  int descriptor_;
};

SimpleResponse plain(std::string text) { return {200, "text/plain; charset=utf-8", std::move(text)}; }

SimpleResponse readiness(const Instance& instance) {
  if (instance.draining) return http::problem(503, "This instance is draining.");
  const bool denies = instance.control.snapshot()->settings.store.on_failure == limit::OnFailure::deny;
  if (denies && !instance.control.counters().status().up) {
    return http::problem(503, "Redis cannot be used, and on_failure is deny.");
  }
  return plain("ready\n");
}

}  // namespace

class Listener::State {
 public:
  State(net::Loop& loop, net::Acceptor& acceptor, const Instance& instance)
      : loop_(loop), instance_(instance), connections_(loop), tasks_(loop) {
    tasks_.add(sample_forever());
    tasks_.add(accept_forever(acceptor));
  }

 private:
  net::Task<> sample_forever() {
    for (;;) {
      history_.sample(instance_.telemetry.collect(), Clock::now(), wall_now());
      co_await loop_.sleep(1s);
    }
  }

  net::Task<> accept_forever(net::Acceptor& acceptor) {
    for (;;) {
      const auto accepted = co_await acceptor.accept();
      if (last_asked_.size() >= max_connections) drop_stalest();
      connections_.add(serve(accepted.descriptor));
    }
  }

  /// Refusing the newest instead would let idle connections fail the health check.
  void drop_stalest() {
    const auto stalest = std::ranges::min_element(last_asked_, {}, &LastAsked::value_type::second);
    ::shutdown(stalest->first, SHUT_RDWR);  // Unlike cancelling its task, this lets a change run to its end.
    last_asked_.erase(stalest);
  }

  net::Task<> serve(int descriptor) {
    net::Stream stream(loop_, descriptor);
    const Seat seat(last_asked_, descriptor);
    const http::SimpleHandler handler = [&](const SimpleRequest& request) {
      seat.note_request();
      return answer(request);
    };
    co_await http::serve(std::move(stream), handler, control::max_entry_bytes);
  }

  net::Task<SimpleResponse> answer(const SimpleRequest& request) {
    SimpleResponse response;
    try {
      response = co_await route(request);
    } catch (Refusal& refusal) {
      response = std::move(refusal.response);
    }
    response.fields.emplace_back("Cache-Control", "no-store");
    response.fields.emplace_back("X-Content-Type-Options", "nosniff");
    response.fields.emplace_back(
        "Content-Security-Policy",
        "default-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'");
    co_return response;
  }

  net::Task<SimpleResponse> route(const SimpleRequest& request) {
    std::string_view query = request.target;
    const std::string_view path = take_until(query, '?');
    std::string_view rest = path.substr(1);
    if (take_until(rest, '/') != "api") co_return open_page(request, path);

    require_token(request.fields, instance_.control.snapshot()->settings.admin.token);
    const std::string_view resource = take_until(rest, '/');
    if (resource == "overview" && rest.empty()) {
      require_method(request, "GET");
      co_return json(overview_json(instance_, history_));
    }
    if (resource == "usage" && rest.empty())
      co_return co_await answer_usage(instance_.control, request, query);
    if ((resource == "consumers" || resource == "plans") && !rest.empty()) {
      const auto kind = resource == "plans" ? config::Override::Kind::plan : config::Override::Kind::consumer;
      co_return co_await answer_override(instance_.control, request, kind, decode_segment(rest));
    }
    co_return http::problem(
        404, "The API has /api/usage, /api/consumers/NAME, /api/plans/NAME and /api/overview.");
  }

  [[nodiscard]] SimpleResponse open_page(const SimpleRequest& request, std::string_view path) const {
    require_method(request, "GET");
    if (path == "/healthz") return plain("ok\n");
    if (path == "/readyz") return readiness(instance_);
    if (path == "/metrics") return {200, "text/plain; version=0.0.4; charset=utf-8", metrics_text(instance_)};
    const auto* asset = std::ranges::find(assets, path, &Asset::path);
    if (asset == assets.end())
      return http::problem(404, "This listener has /, /healthz, /readyz, /metrics and /api.");
    return {200, std::string(asset->type), std::string(*asset->body)};
  }

  net::Loop& loop_;
  const Instance& instance_;
  History history_;
  LastAsked last_asked_;
  net::TaskGroup connections_;
  net::TaskGroup tasks_;
};

Listener::Listener(net::Loop& loop, net::Acceptor& acceptor, const Instance& instance)
    : state_(std::make_unique<State>(loop, acceptor, instance)) {}

Listener::~Listener() = default;

}  // namespace penstock::admin
