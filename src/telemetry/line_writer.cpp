#include "penstock/telemetry/line_writer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <condition_variable>
#include <mutex>
#include <system_error>

namespace penstock::telemetry {
namespace {

constexpr auto patience = std::chrono::seconds(2);

/// An open file or standard stream.
class Output {
 public:
  explicit Output(std::string target) : target_(std::move(target)) {
    if (!reopen()) throw std::system_error(errno, std::generic_category(), "cannot write to " + target_);
  }
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output() { ::close(descriptor_); }

  /// Returns the lines that could not be written.
  std::string_view write(std::string_view lines) {
    // If the new file cannot be made yet, the old one is still better than none.
    if (was_rotated()) reopen();
    while (!lines.empty()) {
      const auto piece = next_piece(lines);
      const auto written = ::write(descriptor_, piece.data(), piece.size());
      if (written > 0) {
        lines.remove_prefix(written);
        failing_ = false;
      } else if (errno == EAGAIN) {
        pollfd writable{.fd = descriptor_, .events = POLLOUT};
        ::poll(&writable, 1, -1);
      } else if (errno != EINTR) {
        report(errno);
        break;
      }
    }
    return lines;
  }

 private:
  [[nodiscard]] bool is_standard() const { return target_ == "stdout" || target_ == "stderr"; }

  bool reopen() {
    // Without O_NONBLOCK, opening a FIFO would wait for its reader.
    const int opened =
        is_standard() ? ::fcntl(target_ == "stdout" ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC, 0)
                      : ::open(target_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0640);
    if (opened < 0) return false;
    if (descriptor_ >= 0) ::close(descriptor_);
    descriptor_ = opened;
    ::fstat(descriptor_, &status_);
    return true;
  }

  [[nodiscard]] bool was_rotated() const {
    if (is_standard()) return false;
    struct stat named{};
    return ::stat(target_.c_str(), &named) != 0 || named.st_ino != status_.st_ino ||
           named.st_dev != status_.st_dev;
  }

  /// A pipe keeps a write apart from other writers' only up to PIPE_BUF.
  [[nodiscard]] std::string_view next_piece(std::string_view lines) const {
    if (!S_ISFIFO(status_.st_mode) || lines.size() <= PIPE_BUF) return lines;
    const auto end = lines.rfind('\n', PIPE_BUF - 1);
    return lines.substr(0, end == std::string_view::npos ? PIPE_BUF : end + 1);
  }

  void report(int error) {
    if (std::exchange(failing_, true) || target_ == "stderr") return;
    spdlog::error("cannot write to {}: {}; its lines are dropped", target_,
                  std::generic_category().message(error));
  }

  std::string target_;
  int descriptor_ = -1;
  struct stat status_{};
  bool failing_ = false;
};

}  // namespace

struct LineWriter::State {
  std::size_t max_backlog = 0;
  std::atomic<std::uint64_t> dropped = 0;

  std::mutex mutex;
  std::condition_variable changed;
  std::shared_ptr<Output> output;
  std::string backlog;
  bool closing = false;
  bool ended = false;

  void drop(std::string_view lines) { dropped += std::ranges::count(lines, '\n'); }

  void run() {
    std::string lines;
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [&] { return closing || !backlog.empty(); });
      if (backlog.empty()) break;
      lines.swap(backlog);
      const auto current = output;
      lock.unlock();
      if (current) drop(current->write(lines));
      lines.clear();
      if (lines.capacity() > max_backlog / 8) lines.shrink_to_fit();
      lock.lock();
    }
    ended = true;
    changed.notify_all();
  }
};

LineWriter::LineWriter(std::size_t max_backlog) : state_(std::make_shared<State>()) {
  state_->max_backlog = max_backlog;
}

LineWriter::~LineWriter() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(state_->mutex);
  state_->closing = true;
  state_->changed.notify_all();
  const bool ended = state_->changed.wait_for(lock, patience, [&] { return state_->ended; });
  lock.unlock();
  if (ended) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

void LineWriter::open(const std::string& target) {
  auto output = target.empty() ? nullptr : std::make_shared<Output>(target);
  if (output && !thread_.joinable()) thread_ = std::thread([state = state_] { state->run(); });
  const std::lock_guard lock(state_->mutex);
  state_->output.swap(output);
}

void LineWriter::submit(std::string& lines) {
  std::unique_lock lock(state_->mutex);
  const bool wanted = state_->output != nullptr;
  const bool fits = state_->backlog.size() + lines.size() <= state_->max_backlog;
  if (wanted && fits) {
    if (state_->backlog.empty()) {
      state_->backlog.swap(lines);
    } else {
      state_->backlog += lines;
    }
  }
  lock.unlock();
  state_->changed.notify_all();
  if (!fits) state_->drop(lines);
  lines.clear();
}

std::uint64_t LineWriter::dropped_lines() const { return state_->dropped; }

}  // namespace penstock::telemetry
