#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "penstock/redis/connection.hpp"

namespace penstock::redis {

/// Knows which server takes writes for each slot: the one Redis, the primary that a sentinel names, or a
/// Cluster's primaries. One per thread. It keeps itself up to date.
class Directory {
 public:
  /// Stands for an address for as long as the directory lives.
  using Node = std::uint16_t;
  /// The owner of slots for which none is known.
  static constexpr Node nobody = 0;

  Directory(net::Loop& loop, const config::Store& settings, const net::TlsClient* tls);

  [[nodiscard]] Node owner(std::uint16_t slot) const { return owners_[slot < owners_.size() ? slot : 0]; }
  [[nodiscard]] bool serves(Node node) const { return slots_held_[node] > 0; }
  [[nodiscard]] std::size_t node_count() const { return addresses_.size(); }
  [[nodiscard]] const HostPort& address(Node node) const { return addresses_[node]; }
  /// How to reach a node and log in to it.
  [[nodiscard]] config::RedisServer server(Node node) const;
  Node node_at(const HostPort& address);

  /// Takes note of a MOVED.
  void assign(std::uint16_t slot, Node node);
  /// Asks again soon.
  void doubt();
  /// Asks again soon, and then asks another source if this one still names the node.
  void report_failing(Node node);
  /// Waits for the first attempt to find the owners, and says why some slot has none.
  net::Task<Failure> why_unknown(Micros timeout);

 private:
  net::Task<> follow();
  net::Task<Failure> ask(config::RedisServer source);
  void pass_over_source();
  Failure read_primary(const Reply& reply);
  Failure read_slots(const Reply& reply, const HostPort& source);
  void set_owner(std::size_t slot, Node node);

  net::Loop& loop_;
  const config::Store& settings_;
  const net::TlsClient* tls_;
  std::vector<HostPort> addresses_;
  std::vector<std::size_t> slots_held_;  ///< By node.
  std::vector<Node> owners_;             ///< By slot. One for all, outside a Cluster.

  std::vector<config::RedisServer> sources_;  ///< Whom to ask, in this order.
  Connection connection_;                     ///< To the first source.
  std::optional<Failure> outcome_;            ///< Of the last attempt.
  std::optional<Node> failing_;               ///< Reported since the last attempt.
  bool doubted_ = false;
  net::Event doubt_raised_;
  net::Event attempted_;
  net::Task<> follower_;
};

}  // namespace penstock::redis
