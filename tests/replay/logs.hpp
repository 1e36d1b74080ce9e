#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "penstock/replay/log.hpp"

namespace penstock::replay {

/// Files with the given contents, for as long as it lives.
class Logs {
 public:
  Logs(std::initializer_list<std::string> contents) {
    static int made = 0;
    for (const std::string& content : contents) {
      paths.push_back(fmt::format("{}penstock-{}-{}.log", testing::TempDir(), getpid(), ++made));
      std::ofstream(paths.back(), std::ios::binary) << content;
    }
  }
  Logs(const Logs&) = delete;
  ~Logs() {
    for (const std::string& path : paths) std::filesystem::remove(path);
  }

  template <class Consumer>
  Reading read_into(Consumer& consumer) const {
    return read_logs(paths, [&](const Entry& entry) { consumer.add(entry); });
  }

  std::vector<std::string> paths;
};

/// `count` JSON lines, `gap` seconds apart. `more` is further members, each after a comma.
inline std::string requests(int count, double time, std::string_view ip = "192.0.2.1",
                            std::string_view request = "GET /", std::string_view more = "", double gap = 0) {
  const auto method = take_until(request, ' ');
  std::string lines;
  for (int at = 0; at < count; ++at) {
    lines += fmt::format(R"({{"time":{},"ip":"{}","method":"{}","path":"{}"{}}})"
                         "\n",
                         time + at * gap, ip, method, request, more);
  }
  return lines;
}

}  // namespace penstock::replay
