#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace penstock::control {

/// Notices changed files by polling. Unlike inotify, that follows swapped symlinks and works on every mount.
class FileWatch {
 public:
  /// Adds and drops files. Those already watched keep the state that they were last accepted in.
  void watch(const std::vector<std::string>& paths);
  /// Takes the files as they are now for the ones in force. Comes before reading them, so that a write
  /// during the reading is seen as a change.
  void accept();
  /// Whether they differ from the accepted ones, and have stood still since the last poll: a file that is
  /// being written, or a certificate without its new key, is not worth reading yet.
  bool poll();
  [[nodiscard]] bool changed() const { return look() != accepted_; }

 private:
  using Stamp = std::array<std::int64_t, 5>;
  using Stamps = std::map<std::string, Stamp>;
  static Stamp stamp_of(const std::string& path);
  [[nodiscard]] Stamps look() const;

  Stamps accepted_;
  Stamps last_seen_;
};

}  // namespace penstock::control
