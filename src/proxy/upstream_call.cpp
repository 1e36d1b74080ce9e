#include "upstream_call.hpp"

#include <fmt/format.h>

#include "limit_fields.hpp"
#include "own_answers.hpp"

namespace penstock::proxy {
namespace {

using http::Trouble;
using telemetry::UpstreamFault;

constexpr http::Fault unreachable{502, "The upstream cannot be reached."};
constexpr http::Fault broken{502, "The upstream gave no valid answer."};
constexpr http::Fault silent{504, "The upstream did not answer in time."};

bool is_idempotent(std::string_view method) {
  return method == "GET" || method == "HEAD" || method == "OPTIONS" || method == "PUT" ||
         method == "DELETE" || method == "TRACE";
}

bool was_offered(std::string_view offered, std::string_view chosen) {
  if (chosen.empty()) return false;
  while (!chosen.empty()) {
    if (!list_contains(offered, trim(take_until(chosen, ',')))) return false;
  }
  return !offered.empty();
}

}  // namespace

net::Task<std::optional<http::Fault>> UpstreamCall::run(const Order& order) {
  order_ = &order;
  Pool& pool = *order.pool;
  report_.forwarded = true;
  bool may_retry = incoming_.body().done() && is_idempotent(incoming_.head().method);
  Trouble trouble = Trouble::none;
  Pool::Reuse reuse = may_retry ? Pool::Reuse::likely_open : Pool::Reuse::checked_open;
  for (auto now = order.now;; now = Clock::now()) {
    auto acquired = co_await pool.acquire(reuse, now);
    if (abandoned_at_) co_return std::nullopt;
    if (!acquired) {
      report_.fault = UpstreamFault::connect;
      co_return acquired.error().timed_out ? silent : unreachable;
    }
    link_ = std::move(*acquired);
    trouble = co_await ask();

    // An idle connection can close just as a request sets out on it.
    const bool unanswered =
        trouble == Trouble::closed && !response_.begun() && !got_interim_ && !abandoned_at_;
    if (!unanswered || !std::exchange(may_retry, false) || !(link_.reused || pool.has_several_endpoints()))
      break;
    if (!link_.reused) pool.note_failure(*link_.endpoint, "closed the connection without an answer", true);
    uploading_ = {};
    link_ = {};
    reuse = Pool::Reuse::never;
  }
  const auto answered_at = Clock::now();
  report_.upstream_time = std::chrono::ceil<Micros>(answered_at - order.now);
  if (trouble != Trouble::none) co_return explain(trouble);

  const http::Head& head = response_.head();
  const http::Reader::Piece start = response_.take_body();
  if (start.trouble != Trouble::none) co_return explain(start.trouble);
  if (head.status == 101 && !was_offered(incoming_.head().upgrade, head.upgrade)) {
    note_fault(Trouble::malformed, "switched to a protocol that was not offered", false);
    co_return broken;
  }
  pool.note_answer(*link_.endpoint);
  if (bill_.is_open()) {
    bill_.on_head(incoming_.client_has_closed() ? std::nullopt : std::optional(head.status), head.fields);
    bill_.on_body(start.bytes);
    // Before the client has the whole answer, so that its next request finds the counters settled.
    if (response_.done() && head.status != 101) bill_.close();
  }
  write_answer_head();
  const std::error_code unsent = co_await incoming_.answer().send(start.bytes, response_.done());
  if (unsent || !response_.done() || head.status == 101) co_await relay_rest(unsent);

  if (response_.done() && head.keep_alive && head.status != 101 && !uploading_.running() &&
      uploaded_.whole() && !link_.connection.stream.is_aborted()) {
    pool.release(std::move(link_), answered_at);
  }
  co_return std::nullopt;
}

net::Task<Trouble> UpstreamCall::ask() {
  const http::Head& head = incoming_.head();
  request_.start(link_.connection.stream, upstream().timeout);
  write_forwarded_head(request_, head, order_->provenance, upstream(),
                       upstream().servers[link_.endpoint->server], bill_.wants_figure());
  if (head.framing == http::Framing::chunked && !incoming_.body().done()) {
    request_.end_head(http::Framing::chunked, std::nullopt);
  } else if (head.framing == http::Framing::chunked) {
    request_.end_head(http::Framing::length, order_->body_start.size());
  } else {
    request_.end_head(head.framing, head.content_length);
  }
  auto sending = request_.send(order_->body_start, incoming_.body().done());
  uploaded_ = {};
  if (sending.running() || !incoming_.body().done()) {
    // Beside the reading of the answer, which may come before the upstream has taken the body.
    uploading_ = upload(std::move(sending));
  } else {
    uploaded_.writing = sending.result();
  }

  return read_final_head();
}

net::Task<> UpstreamCall::upload(net::Task<std::error_code> sending_start) {
  http::Reader& body = incoming_.body();
  uploaded_.writing = co_await sending_start;
  if (!body.done() && uploaded_.whole()) uploaded_ = co_await http::relay_body(body, request_);
  // After any other failure to write, an early answer may still be there to read.
  if (uploaded_.reading != Trouble::none || uploaded_.writing == std::errc::timed_out)
    link_.connection.stream.abort();
}

net::Task<Trouble> UpstreamCall::read_final_head() {
  if (incoming_.head().expects_continue) co_await incoming_.invite_body();
  for (got_interim_ = false;; got_interim_ = true) {
    response_.start(link_.connection, upstream().timeout, incoming_.head().method == "HEAD");
    Trouble trouble = Trouble::timed_out;
    // The upstream's time runs from the end of the upload, which has deadlines of its own.
    for (Micros left = upstream().timeout; left > Micros::zero();) {
      trouble = co_await response_.read_head(left);
      if (trouble != Trouble::timed_out) break;
      left = upstream().timeout;
      if (!uploading_.running()) left -= link_.connection.stream.since_peer_took_bytes();
    }
    const http::Head& head = response_.head();
    if (trouble != Trouble::none || head.status >= 200 || head.status == 101) co_return trouble;
    co_await incoming_.send_interim(head);
  }
}

std::optional<http::Fault> UpstreamCall::explain(Trouble trouble) {
  if (abandoned_at_) return std::nullopt;
  if (uploaded_.reading != Trouble::none) return incoming_.fault_for(uploaded_.reading);
  if (trouble == Trouble::timed_out || uploaded_.writing == std::errc::timed_out) {
    note_fault(Trouble::timed_out, "timed out", true);
    return silent;
  }
  if (const auto& fault = response_.parser().fault()) {
    note_fault(trouble, fmt::format("sent an invalid answer: {}", fault->detail), false);
  } else {
    note_fault(trouble, "closed the connection without an answer", !link_.reused);
  }
  return broken;
}

void UpstreamCall::note_fault(Trouble trouble, std::string_view cause, bool leave_out) {
  report_.fault = trouble == Trouble::timed_out ? UpstreamFault::timeout : UpstreamFault::broken;
  order_->pool->note_failure(*link_.endpoint, cause, leave_out);
}

void UpstreamCall::write_answer_head() {
  const http::Head& head = response_.head();
  const config::Settings& settings = order_->generation->settings;
  http::Writer& out = incoming_.begin_answer(head.status, head.reason);
  LimitFields(settings.headers, order_->generation->policy, *order_->ticket).write(out, head.fields);
  if (!first_value(head.fields, "date")) out.date_field();
  if (!settings.cors.origins.empty() && first_value(head.fields, "access-control-allow-origin")) {
    expose_limit_fields(out, settings.headers);
  }
  if (!head.upgrade.empty() && (head.status == 101 || head.status == 426)) out.field("Upgrade", head.upgrade);
  incoming_.end_head(head.content_length);
}

net::Task<> UpstreamCall::relay_rest(std::error_code unsent) {
  http::Relayed relayed{.writing = unsent};
  if (relayed.whole() && response_.head().status == 101) {
    tunnelling_ = true;
    co_await http::tunnel(incoming_.connection(), link_.connection,
                          order_->generation->settings.timeouts.tunnel);
  } else if (relayed.whole() && !response_.done()) {
    http::BodyWatcher watcher;
    if (bill_.is_open()) {
      watcher = [this](std::string_view piece, bool last) {
        bill_.on_body(piece);
        if (last) bill_.close();
      };
    }
    relayed = co_await http::relay_body(response_, incoming_.answer(), watcher);
  }
  if (relayed.whole()) co_return;

  incoming_.cut_off();
  if (relayed.writing) {
    co_await read_on_for_figure();
  } else if (!link_.connection.stream.is_aborted()) {
    note_fault(relayed.reading,
               relayed.reading == Trouble::timed_out ? "timed out within an answer" : "cut an answer short",
               false);
  }
}

net::Task<> UpstreamCall::read_on_for_figure() {
  abandon();
  while (bill_.wants_figure() && !response_.done()) {
    const http::Reader::Piece piece = co_await response_.read_body();
    if (piece.trouble != Trouble::none) break;
    bill_.on_body(piece.bytes);
    abandon();
  }
}

void UpstreamCall::abandon() {
  const auto now = Clock::now();
  if (!abandoned_at_) abandoned_at_ = now;
  if (!link_.connection.stream || (bill_.wants_figure() && now - *abandoned_at_ < upstream().timeout)) return;
  link_.connection.stream.abort();
}

std::optional<std::uint64_t> UpstreamCall::progress() const {
  const http::Writer::Progress& answer = incoming_.answer().progress;
  // A client that does not read has a deadline of its own, and a tunnel passes a close on.
  if (answer.writing || tunnelling_) return std::nullopt;
  return answer.body_bytes + request_.progress.body_bytes;
}

void UpstreamCall::reset() {
  uploading_ = {};
  link_ = {};
  tunnelling_ = false;
  abandoned_at_.reset();
}

}  // namespace penstock::proxy
