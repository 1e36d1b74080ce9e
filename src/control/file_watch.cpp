#include "file_watch.hpp"

#include <sys/stat.h>

#include <utility>

namespace penstock::control {

FileWatch::Stamp FileWatch::stamp_of(const std::string& path) {
  struct stat status{};
  // A pipe's times move as it is used, and it cannot be read twice.
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  // The time of the last status change also moves on `chmod` and on a copy that keeps the old date.
  return {static_cast<std::int64_t>(status.st_dev), static_cast<std::int64_t>(status.st_ino), status.st_size,
          status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

FileWatch::Stamps FileWatch::look() const {
  Stamps stamps = accepted_;
  for (auto& [path, stamp] : stamps) stamp = stamp_of(path);
  return stamps;
}

void FileWatch::watch(const std::vector<std::string>& paths) {
  Stamps stamps;
  for (const std::string& path : paths) {
    const auto known = accepted_.find(path);
    stamps[path] = known != accepted_.end() ? known->second : stamp_of(path);
  }
  accepted_ = std::move(stamps);
}

void FileWatch::accept() { accepted_ = look(); }

bool FileWatch::poll() {
  const Stamps before = std::exchange(last_seen_, look());
  return last_seen_ != accepted_ && last_seen_ == before;
}

}  // namespace penstock::control
