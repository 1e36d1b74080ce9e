#pragma once

#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "limit/rules.hpp"
#include "penstock/redis/connection.hpp"
#include "store/batch.hpp"

namespace penstock::store {

using namespace std::chrono_literals;

/// A real server on loopback. PENSTOCK_REDIS_SERVER names another program, such as valkey-server.
class TestRedis {
 public:
  explicit TestRedis(net::Loop& loop) : loop_(loop) {
    settings.kind = config::Store::Kind::redis;
    settings.timeout = 30s;
    settings.servers.push_back({.address = {"127.0.0.1", net::Acceptor(loop, {"127.0.0.1", 0}).port()}});
    start();
  }
  TestRedis(const TestRedis&) = delete;
  TestRedis& operator=(const TestRedis&) = delete;
  ~TestRedis() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  redis::Reply call(const std::vector<std::string_view>& words) {
    std::string command;
    redis::append_command(command, words);
    return send(command);
  }

  /// Runs the jobs as one call of the batch script, on a clock that shows `now`.
  void run(std::span<const JobPtr> jobs, Time now) {
    jobs.front()->with_source = !std::exchange(script_sent_, true);
    std::string command;
    writer_.append_call(command, jobs, now, true);
    const redis::Reply reply = send(command);
    if (read_batch_reply(reply.text, jobs) != now) throw std::runtime_error("bad reply: " + reply.text);
  }

  config::Store settings;

 private:
  void start() {
    const char* other = std::getenv("PENSTOCK_REDIS_SERVER");
    const std::string port = std::to_string(settings.servers.front().address.port);
    std::vector<const char*> command{other != nullptr ? other : "redis-server", "--port", port.c_str()};
    command.insert(command.end(), {"--bind", "127.0.0.1", "--save", "", "--logfile", "/dev/null", nullptr});
    const int error =
        posix_spawnp(&pid_, command[0], nullptr, nullptr, const_cast<char**>(command.data()), environ);
    while (error == 0 && ::waitpid(pid_, nullptr, WNOHANG) == 0) {
      if (!loop_.run(connection_.open(loop_, settings.servers.front(), nullptr, 30s))) return;
      loop_.run(loop_.sleep(5ms));
    }
    throw std::runtime_error("redis-server does not start");
  }

  redis::Reply send(const std::string& command) {
    const redis::Failure failure = loop_.run(connection_.exchange(command, 1, 30s));
    if (failure) throw std::runtime_error(failure.cause);
    return connection_.replies().front();
  }

  net::Loop& loop_;
  pid_t pid_ = 0;
  redis::Connection connection_;
  BatchWriter writer_{settings};
  bool script_sent_ = false;
};

inline JobPtr admit_job(const limit::Ticket& ticket) {
  JobPtr job(new Job(Op::admit, 0));
  for (std::size_t place = 0; place < ticket.charges.size(); ++place) {
    const limit::Charge& charge = ticket.charges[place];
    for_each_shape(charge, [&](limit::Shape shape) { job->items.push_back(item_of(charge, shape, place)); });
  }
  return job;
}

inline void judge_all(limit::Ticket& ticket, const Job& job) {
  for (const Item& item : job.items) judge(ticket.charges[item.charge], item, job.now);
  limit::conclude(ticket, !job.is_refused(), job.now);
}

}  // namespace penstock::store
