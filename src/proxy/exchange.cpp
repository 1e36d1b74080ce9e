#include "exchange.hpp"

#include <fmt/format.h>

namespace penstock::proxy {
namespace {

using namespace std::chrono_literals;
using telemetry::Result;

/// A client that has only closed its sending side looks the same as one that has left.
constexpr Micros grace = 1s;

}  // namespace

net::Task<> Exchange::serve(http::Trouble trouble, const Peer& peer) {
  generation_ = services_.generation;
  started_at_ = Clock::now();
  report_ = {.peer = peer.address};
  departure_ = {};
  decided_ = false;
  if (trouble != http::Trouble::none) return turn_away(incoming_.fault_for(trouble).value_or(http::Fault{}));

  const http::Head& head = incoming_.head();
  request_ = {head.method, head.target, head.host, head.fields, peer.address, wall_now()};
  report_.request = &request_;
  return respond(peer);
}

void Exchange::conclude() {
  release();
  report_.status = departure_.certain && incoming_.answer().progress.failed ? 0 : incoming_.status();
  report_.duration = std::chrono::ceil<Micros>(Clock::now() - started_at_);
  report_.body_bytes_sent = incoming_.answer().progress.body_bytes;
  services_.recorder.record(generation_->prepared->config, report_);
  generation_.reset();
}

net::Task<> Exchange::respond(const Peer& peer) {
  const policy::Policy& policy = generation_->policy;
  const bool forwards = generation_->settings.mode == config::Mode::proxy;

  // What has come of the body is checked now, so that bad framing reaches no upstream.
  std::optional<http::Fault> fault = incoming_.take_body_start(body_);
  if (!fault && is_looping(incoming_.head())) fault = {508, "The request is going in a circle."};
  if (!fault && !forwards && policy.trusts(request_.peer)) fault = read_original_request(request_);
  if (!fault) fault = assess();
  if (!fault && assessment_.step == policy::Step::read_body) {
    fault = co_await incoming_.collect_body(body_, policy.max_body());
    request_.body = body_;
    if (!fault) fault = assess();
  }
  const std::optional<std::uint32_t> upstream = assessment_.handling.upstream;
  if (fault) {
    co_await turn_away(*fault);
    co_return;
  }

  // Before the limits are asked, so that a request that is shed costs no quota.
  Pool* const pool = forwards && upstream ? generation_->pools[*upstream].get() : nullptr;
  if (pool != nullptr && pool->upstream()->settings.max_in_flight > 0) {
    if (!pool->upstream()->enter(assessment_.handling.priority, generation_->prepared->has_critical_routes)) {
      report_.result = Result::shed;
      co_await own().overloaded("The service is at its capacity.");
      co_return;
    }
    place_taken_ = pool->upstream().get();
  }

  const auto asked_at = request_.body ? Clock::now() : started_at_;
  ++services_.asking_store;
  co_await services_.store.admit(assessment_.ticket);
  --services_.asking_store;
  decided_ = true;
  decided_at_ = Clock::now();
  report_.store_time = std::chrono::ceil<Micros>(decided_at_ - asked_at);
  limit::Ticket& ticket = assessment_.ticket;
  if (ticket.outcome != limit::Outcome::admitted) {
    const bool refused = ticket.outcome == limit::Outcome::refused;
    report_.result = refused ? Result::refused : Result::unavailable;
    release();
    auto sent = refused ? own().refusal() : own().overloaded("The rate limiter cannot reach its store.");
    co_await sent;
    co_return;
  }
  report_.result = Result::admitted;
  bill_.open(policy, ticket, decided_at_);
  if (ticket.delay > Micros::zero()) co_await wait_turn();
  if (departure_.certain) co_return;

  if (!forwards) {
    co_await own().success();
  } else if (forwards_left(incoming_.head()) == 0U) {
    co_await answer_final_recipient();
  } else if (pool == nullptr) {
    fault = {404, "No upstream serves this request."};
  } else {
    const UpstreamCall::Order order{
        generation_.get(),
        pool,
        &ticket,
        {peer.text, assessment_.peer_trusted, peer.tls, policy.client_ip_header()},
        body_,
        decided_at_};
    fault = co_await call_.run(order);
  }
  if (fault) co_await turn_away(*fault);
}

std::optional<http::Fault> Exchange::assess() {
  services_.assessor.assess(generation_->policy, request_, assessment_);
  report_.assessment = &assessment_;
  if (assessment_.step != policy::Step::reject) return std::nullopt;
  return http::Fault{assessment_.rejection.status, assessment_.rejection.detail};
}

net::Task<> Exchange::wait_turn() {
  const auto turn = decided_at_ + assessment_.ticket.delay;
  for (; decided_at_ < turn && !departure_.certain; decided_at_ = Clock::now()) {
    co_await services_.loop.sleep(std::min<Micros>(time_until(turn), grace / 4));
  }
}

OwnAnswers::Sent Exchange::answer_final_recipient() {
  const http::Head& head = incoming_.head();
  if (head.method != "TRACE") return own().success();
  // Without the fields, which may hold credentials.
  return own().success("message/http",
                       fmt::format("TRACE {} HTTP/1.{}\r\n\r\n", head.target, head.http_1_0 ? 0 : 1));
}

net::Task<> Exchange::turn_away(http::Fault fault) {
  // A fault that the client caused earns it no refund: the upstream may have acted on what it did send.
  if (bill_.is_open() && fault.status >= 500 && !incoming_.client_has_closed())
    bill_.on_head(fault.status, {});
  release();
  co_await own().problem(fault);
}

OwnAnswers Exchange::own() { return {incoming_, *generation_, decided_ ? &assessment_ : nullptr}; }

void Exchange::check_client(Clock::time_point now) {
  if (!decided_ || !generation_ || now - started_at_ < grace / 10) return;
  if (!departure_.certain) {
    if (!departure_.quiet_since && !incoming_.client_has_closed()) return;
    const auto progress = call_.progress();
    if (!departure_.quiet_since || progress != departure_.progress) departure_ = {now, progress.value_or(0)};
    departure_.certain = now - *departure_.quiet_since >= grace;
  }
  if (departure_.certain) call_.abandon();
}

void Exchange::release() {
  call_.reset();
  bill_.close();
  if (place_taken_ != nullptr) std::exchange(place_taken_, nullptr)->leave();
}

bool Exchange::is_bloated() const {
  constexpr std::size_t worth_keeping = std::size_t{16} * 1024;
  return body_.capacity() + incoming_.head_size() > worth_keeping;
}

}  // namespace penstock::proxy
