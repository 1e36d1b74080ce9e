#pragma once

#include <deque>
#include <vector>

#include "clients.hpp"
#include "penstock/policy/assessment.hpp"
#include "penstock/replay/log.hpp"

namespace penstock::replay {

/// A request, reduced to what deciding and reporting need.
struct Event {
  Time time;
  ClientId client;
  std::uint32_t line;
  std::uint32_t route;
  std::uint32_t details;  ///< Where on the tape its duration and charges start.
  std::uint16_t file;
  std::uint16_t status : 10;  ///< Zero: not known.
  bool rejected : 1;
  bool timed : 1;
  bool charged : 1;
};

/// Requests that have been assessed and wait to be decided. No text is kept: however long its line was, a
/// request takes 32 bytes, 4 for each limit, 16 for each way of counting its client, and 8 for a duration.
class Tape {
 public:
  void add(const Entry& entry, const policy::Assessment& assessment);
  /// Sorts by time. Ties go to the file that starts first, however the files were named, then by line.
  void rewind(std::span<const LogFile> files);

  [[nodiscard]] const std::deque<Event>& events() const { return events_; }
  [[nodiscard]] const Clients& clients() const { return clients_; }
  /// More than all its charges, and so more than the counters that they use.
  [[nodiscard]] std::size_t length() const { return words_.size(); }
  /// Sets the ticket's charges, and returns the request's duration.
  Micros load(const Event& event, limit::Ticket& ticket) const;

 private:
  struct Price {
    const limit::Rule* rule;
    std::int64_t cost;
    bool operator==(const Price&) const = default;
  };

  // Deques, since a vector holds everything twice while it grows. Digests stand in line: looking each up in
  // a table of clients would save a few bytes and cost two cache misses.
  std::deque<Event> events_;
  std::deque<std::uint32_t> words_;
  Numbering<Price> prices_;
  Clients clients_;
};

}  // namespace penstock::replay
