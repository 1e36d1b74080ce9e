#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "batch.hpp"
#include "penstock/redis/directory.hpp"
#include "shared.hpp"

namespace penstock::store {

class Lane;

/// Takes one thread's jobs to the servers that own their slots.
class Router {
 public:
  /// `on_detached` is given each detached job when it ends. It must not submit one.
  Router(net::Loop& loop, Shared::Parts& shared, Tallies& tallies, std::function<void(JobPtr)> on_detached);
  ~Router();

  /// Zero outside a Cluster.
  [[nodiscard]] std::uint16_t slot_of(std::string_view key) const;
  std::uint16_t slot_of(const limit::Digest& client);
  /// Whether a job for the slot would be sent, rather than fail at once.
  bool is_available(std::uint16_t slot);
  /// A guess at the clock of the slot's server.
  Time now(std::uint16_t slot);

  /// The job ends within about the timeout, and perhaps before this returns.
  void submit(JobPtr job);
  /// Opens a lane to each server that has come to own slots, so that its health is known.
  void watch_servers();

 private:
  friend class Lane;

  Lane& lane(redis::Directory::Node node);
  void finish(JobPtr job, Job::Status status, std::string_view failure = {});

  net::Loop& loop_;
  Shared::Parts& shared_;
  Tallies& tallies_;
  const bool clustered_;
  std::function<void(JobPtr)> on_detached_;
  redis::Directory directory_;
  BatchWriter writer_;
  std::string key_;
  std::vector<std::unique_ptr<Lane>> lanes_;  ///< By node.
};

}  // namespace penstock::store
