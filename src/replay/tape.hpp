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
  std::uint32_t line;
  std::uint32_t client;
  std::uint32_t route;
  std::uint32_t first_charge;
  std::uint32_t duration;  ///< See Tape::duration_of.
  std::uint16_t file;
  std::uint16_t charges;
  std::uint16_t status;  ///< Zero: not known.
  bool rejected;
};

/// Requests that have been assessed and wait to be decided. No text is kept, so a request takes 40 bytes
/// and 8 for each of its limits, however long its line was.
class Tape {
 public:
  void add(const Entry& entry, const policy::Assessment& assessment);
  /// Sorts by time. Ties go to the file that starts first, however the files were named, then by line.
  void rewind(std::span<const LogFile> files);

  [[nodiscard]] const std::deque<Event>& events() const { return events_; }
  [[nodiscard]] const Clients& clients() const { return clients_; }
  [[nodiscard]] std::size_t digests() const { return digests_.size(); }
  void load(const Event& event, limit::Ticket& ticket) const;
  static Micros duration_of(const Event& event);

 private:
  struct Price {
    const limit::Rule* rule;
    std::int64_t cost;
    bool operator==(const Price&) const = default;
  };
  struct PackedCharge {
    std::uint32_t price;
    std::uint32_t digest;
  };

  // Deques, since a vector holds everything twice while it grows.
  std::deque<Event> events_;
  std::deque<PackedCharge> charges_;
  Numbering<Price> prices_;
  Numbering<limit::Digest> digests_;
  Clients clients_;
};

}  // namespace penstock::replay
