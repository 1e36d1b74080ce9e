#pragma once

#include "exchange.hpp"
#include "penstock/net/spares.hpp"

namespace penstock::proxy {

/// One thread and its client connections. Once it runs, others reach it only through loop().post().
class Worker {
 public:
  Worker(std::shared_ptr<const Prepared> prepared, store::Shared& store, telemetry::Recorder& recorder);

  net::Loop& loop() { return loop_; }
  /// Runs on the calling thread until stop().
  void run();
  void adopt(net::Acceptor::Accepted accepted, std::size_t entrance);
  void apply(std::shared_ptr<const Prepared> prepared);
  /// Closes connections that hold a descriptor and make no use of it.
  void make_room();
  /// From now on, each connection ends after its next answer, or soon if it is idle.
  void drain();
  /// Cuts off what still runs, and lets run() return.
  void stop() { stopping_ = wind_up(); }

  /// Raised by whoever hands a connection over. Any thread may read it.
  std::atomic<std::size_t> connections = 0;

 private:
  struct Client;
  enum class Phase : std::uint8_t { fresh, idle, reading, serving, finishing };
  using Hook = boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
  using Clients = boost::intrusive::list<Client, boost::intrusive::constant_time_size<false>>;

  struct Client : Hook {
    Client(Worker& owner, net::Acceptor::Accepted accepted);
    ~Client();
    void enter(Phase next);

    Worker& worker;
    http::Connection connection;
    Peer peer;
    Phase phase = Phase::fresh;
    Clock::time_point since;
    std::unique_ptr<Exchange> exchange;  ///< Only during a request.
  };

  net::Task<> attend(net::Acceptor::Accepted accepted, std::size_t entrance);
  net::Task<bool> greet(Client& client, Entrance entrance);
  net::Task<http::Trouble> begin_request(Client& client);
  net::Task<> keep_house();
  void close_waiting(Phase phase, Micros longer_than);
  net::Task<> wind_up();

  net::Loop loop_;
  store::Store store_;
  Services services_;
  net::Spares<Exchange> spare_exchanges_{512};
  Clients waiting_;
  Clients serving_;
  Clock::time_point tick_ = Clock::now();
  bool draining_ = false;
  net::TaskGroup sessions_{loop_};
  net::Task<> stopping_;
};

}  // namespace penstock::proxy
