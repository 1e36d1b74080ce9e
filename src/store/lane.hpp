#pragma once

#include <deque>

#include "router.hpp"

namespace penstock::store {

/// One thread's connection to one server. Whatever queues while a round of calls is out makes the next round,
/// so no job waits for a batch to fill.
class Lane {
 public:
  Lane(Router& router, redis::Directory::Node node);

  [[nodiscard]] bool is_available() const { return !recovering_ && !health_.is_down(); }
  [[nodiscard]] const Health& health() const { return health_; }
  void submit(JobPtr job);

 private:
  using Jobs = std::span<const JobPtr>;

  net::Task<> pump();
  net::Task<> recover();
  net::Task<redis::Failure> probe(Micros connect_timeout);
  net::Task<redis::Failure> connect(Micros timeout);
  [[nodiscard]] std::string probe_key() const;
  void go_down(const redis::Failure& failure);
  void retire();
  void leave_queue();

  net::Task<redis::Failure> send_round();
  void write_round();
  redis::Failure take_reply(redis::Reply& reply, Jobs jobs);
  redis::Failure take_error(std::string_view error, Jobs jobs);
  void take_batch(std::string_view reply, Jobs jobs);
  void redirect(std::string_view error, Jobs jobs);
  /// Queues the job again, which is safe as Redis has said that it did not run.
  void retry(const JobPtr& job, Lane& lane, std::string_view error);
  void fail(Jobs jobs, Job::Status status, std::string_view cause);
  void report_fault(Jobs jobs, Job::Status status, const std::string& fault);

  Router& router_;
  const config::Store& settings_;
  redis::Directory::Node node_;
  Health& health_;
  redis::Connection connection_;
  Clock::time_point last_answer_;
  bool recovering_ = false;
  bool probe_due_ = true;

  std::deque<JobPtr> queue_;
  std::size_t retries_ = 0;  ///< At the front of the queue, in their first order.
  std::vector<JobPtr> round_;
  std::size_t last_round_size_ = 0;
  std::vector<Jobs> calls_;
  std::string commands_;

  net::Event work_;
  net::Task<> pump_;
};

}  // namespace penstock::store
