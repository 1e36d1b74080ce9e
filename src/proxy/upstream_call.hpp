#pragma once

#include "bill.hpp"
#include "forwarding.hpp"
#include "generation.hpp"
#include "penstock/http/incoming.hpp"
#include "penstock/http/relay.hpp"
#include "penstock/telemetry/recorder.hpp"

namespace penstock::proxy {

/// Takes an admitted request to its upstream, and the answer back. Reused between requests.
class UpstreamCall {
 public:
  UpstreamCall(http::Incoming& incoming, Bill& bill, telemetry::Report& report)
      : incoming_(incoming), bill_(bill), report_(report) {}

  struct Order {
    const Generation* generation = nullptr;
    Pool* pool = nullptr;
    const limit::Ticket* ticket = nullptr;
    Provenance provenance;
    std::string_view body_start;  ///< What has been read of the body; with luck, all of it.
    Clock::time_point now;
  };

  /// Gives the fault to answer with, if the client is still there and has had no answer.
  net::Task<std::optional<http::Fault>> run(const Order& order);
  /// The client has left. Gives up, unless the response still has to be read for its cost.
  void abandon();
  /// Lets go of the upstream's connection.
  void reset();
  /// Grows for as long as bytes move. None while the client is not what holds things up.
  [[nodiscard]] std::optional<std::uint64_t> progress() const;

 private:
  net::Task<http::Trouble> ask();
  net::Task<> upload(net::Task<std::error_code> sending_start);
  net::Task<http::Trouble> read_final_head();
  std::optional<http::Fault> explain(http::Trouble trouble);
  void write_answer_head();
  net::Task<> relay_rest(std::error_code unsent);
  net::Task<> read_on_for_figure();
  void note_fault(http::Trouble trouble, std::string_view cause, bool leave_out);
  [[nodiscard]] const config::Upstream& upstream() const { return order_->pool->upstream()->settings; }

  http::Incoming& incoming_;
  Bill& bill_;
  telemetry::Report& report_;
  const Order* order_ = nullptr;
  Link link_;
  http::Writer request_;
  http::Reader response_{http::Kind::response};
  http::Relayed uploaded_;
  net::Task<> uploading_;
  bool got_interim_ = false;
  bool tunnelling_ = false;
  std::optional<Clock::time_point> abandoned_at_;
};

}  // namespace penstock::proxy
