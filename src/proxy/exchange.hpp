#pragma once

#include "own_answers.hpp"
#include "upstream_call.hpp"

namespace penstock::proxy {

/// What the requests of one thread share.
struct Services {
  net::Loop& loop;
  store::Store& store;
  telemetry::Recorder& recorder;
  policy::Assessor assessor;
  std::shared_ptr<const Generation> generation;
  std::size_t asking_store = 0;
};

/// The other end of a client's connection.
struct Peer {
  Address address;
  std::string text;
  bool tls = false;
};

/// The life of a request: assess, ask the limits, then refuse or forward. It sees a head and a body, and
/// leaves the connection to `Incoming`. Reused between requests.
class Exchange {
 public:
  explicit Exchange(Services& services) : services_(services), bill_(services.store) {}
  /// A request that is cancelled still frees what it holds.
  ~Exchange() { release(); }

  http::Incoming& incoming() { return incoming_; }
  /// Serves the request whose head `incoming()` has read, or has failed to read.
  net::Task<> serve(http::Trouble trouble, const Peer& peer);
  /// After serve(): frees what the request held, and reports it.
  void conclude();
  /// Called now and then while it runs. Gives the request up a second after its client has left.
  void check_client(Clock::time_point now);
  /// Whether a large request has left it holding more memory than is worth keeping.
  [[nodiscard]] bool is_bloated() const;

 private:
  net::Task<> respond(const Peer& peer);
  std::optional<http::Fault> assess();

  net::Task<> wait_turn();
  OwnAnswers::Sent answer_final_recipient();
  net::Task<> turn_away(http::Fault fault);
  OwnAnswers own();
  void release();

  Services& services_;
  std::shared_ptr<const Generation> generation_;
  http::Incoming incoming_;
  policy::Request request_;
  policy::Assessment assessment_;
  std::string body_;
  Bill bill_;
  telemetry::Report report_;
  UpstreamCall call_{incoming_, bill_, report_};
  Upstream* place_taken_ = nullptr;
  Clock::time_point started_at_;
  Clock::time_point decided_at_;
  bool decided_ = false;

  struct Departure {
    std::optional<Clock::time_point> quiet_since;
    std::uint64_t progress = 0;
    bool certain = false;
  };
  Departure departure_;
};

}  // namespace penstock::proxy
