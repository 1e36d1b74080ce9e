#include "penstock/store/format.hpp"

#include <array>

#include "penstock/base/text.hpp"
#include "penstock/limit/calendar.hpp"

namespace penstock::store {
namespace {

using limit::Shape;
using limit::State;

constexpr std::size_t count_size = 5;
constexpr std::size_t span_size = 6;
constexpr std::size_t time_size = 7;
constexpr std::size_t seconds_size = 4;
constexpr std::int64_t version = 1;

void append_time(std::string& out, Time time) {
  append_packed(out, time.time_since_epoch().count(), time_size);
}

void append_rate(std::string& out, const limit::Rule& rule) {
  append_packed(out, rule.count, count_size);
  append_packed(out, rule.algorithm == limit::Algorithm::quota ? 0 : whole_seconds(rule.period),
                seconds_size);
}

void append_bucket_rule(std::string& out, const limit::Rule& rule) {
  const auto ceiling = limit::Bucket::ceiling(rule);
  append_rate(out, rule);
  append_packed(out, ceiling.whole, count_size);
  append_packed(out, ceiling.part, span_size);
  append_packed(out, limit::Bucket::queue_level(rule), count_size);
  append_packed(out, rule.settles, 1);
}

void append_window_rule(std::string& out, const limit::Rule& rule, Time now) {
  append_rate(out, rule);
  append_packed(out, rule.algorithm == limit::Algorithm::sliding_window, 1);
  if (rule.algorithm != limit::Algorithm::quota) return;
  const limit::Period current = limit::period_at(rule, now);
  append_time(out, limit::period_at(rule, current.start - Micros(1)).start);
  append_time(out, current.start);
  append_time(out, current.end);
  append_time(out, limit::period_at(rule, current.end).end);
}

/// Reads fields in turn, and remembers whether all of them were there.
class Fields {
 public:
  explicit Fields(std::string_view& bytes) : bytes_(bytes) {}

  std::int64_t number(std::size_t size) {
    require(bytes_.size() >= size);
    return sound_ ? take_packed(bytes_, size) : 0;
  }
  std::int64_t count() { return number(count_size); }
  Time time() { return Time(Micros(number(time_size))); }
  void require(bool condition) { sound_ = sound_ && condition; }
  [[nodiscard]] bool sound() const { return sound_; }

 private:
  std::string_view& bytes_;
  bool sound_ = true;
};

State take_bucket(Fields& fields, const limit::Rule& rule) {
  fields.require(fields.number(1) == version);
  const limit::Bucket bucket{.used = fields.count(),
                             .remainder = fields.number(span_size),
                             .at = fields.time(),
                             .count = fields.count(),
                             .period = std::chrono::seconds(fields.number(seconds_size)),
                             .born = rule.settles ? fields.time() : Time{}};
  fields.require(bucket.count == rule.count && bucket.period == rule.period &&
                 bucket.remainder < bucket.period.count());
  return bucket;
}

State take_window(Fields& fields) {
  fields.require(fields.number(1) == version);
  const limit::Window window{.used = fields.count(),
                             .previous = fields.count(),
                             .start = fields.time(),
                             .end = fields.time(),
                             .at = fields.time(),
                             .born = fields.time()};
  fields.require(window.start < window.end);
  return window;
}

/// A log of at most two entries that gives the same verdict as the one in Redis.
State take_log(Fields& fields, const limit::Rule& rule, std::int64_t amount) {
  limit::Log log{.used = fields.count(), .period = rule.period};
  const Time newest = fields.time();
  const Time blocking = fields.time();
  const std::int64_t excess = std::clamp<std::int64_t>(log.used + amount - rule.count, 0, log.used);
  if (excess > 0) log.entries.push_back({blocking, excess});
  if (excess < log.used) log.entries.push_back({newest, log.used - excess});
  return log;
}

State take_ban(Fields& fields) {
  fields.require(fields.number(1) == version);
  limit::Ban ban;
  ban.since = fields.time();
  ban.until = fields.time();
  ban.used = fields.count();
  ban.used_until = fields.time();
  return ban;
}

State take_any(Fields& fields, const limit::Rule& rule, Shape shape, std::int64_t amount) {
  switch (shape) {
    case Shape::bucket:
      return take_bucket(fields, rule);
    case Shape::window:
      return take_window(fields);
    case Shape::log:
      return take_log(fields, rule, amount);
    case Shape::slots:
      return limit::Slots{.used = fields.count()};
    default:
      return take_ban(fields);
  }
}

}  // namespace

void append_key(std::string& out, std::string_view prefix, const limit::Digest& client,
                std::string_view limit_name, Shape shape) {
  out.append(prefix).append(":{");
  append_base64url(out, client.view());
  out.append("}:").append(limit_name).push_back(':');
  out.push_back(static_cast<char>(shape));
}

void append_packed(std::string& out, std::int64_t value, std::size_t size) {
  std::array<char, sizeof value> bytes{};
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(value >> (8 * i));
  out.append(bytes.data(), size);
}

std::int64_t take_packed(std::string_view& bytes, std::size_t size) {
  std::int64_t value = 0;
  for (std::size_t i = 0; i < size; ++i)
    value |= std::int64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  bytes.remove_prefix(size);
  return value;
}

void append_rule(std::string& out, const limit::Rule& rule, Shape shape, Time now, Micros lease) {
  out.push_back(static_cast<char>(shape));

  const std::size_t length_at = out.size();
  out.push_back(0);
  switch (shape) {
    case Shape::bucket:
      append_bucket_rule(out, rule);
      break;
    case Shape::window:
      append_window_rule(out, rule, now);
      break;
    case Shape::log:
      append_rate(out, rule);
      break;
    case Shape::slots:
      append_packed(out, rule.count, count_size);
      append_packed(out, lease.count(), span_size);
      break;
    case Shape::ban:
      append_packed(out, rule.ban.count(), span_size);
      append_packed(out, limit::Ban::patience(rule).count(), span_size);
      break;
  }
  out[length_at] = static_cast<char>(out.size() - length_at - 1);
}

std::optional<State> take_state(std::string_view& bytes, const limit::Rule& rule, Shape shape,
                                std::int64_t amount) {
  Fields fields(bytes);
  State state = take_any(fields, rule, shape, amount);
  if (!fields.sound()) return std::nullopt;
  return state;
}

}  // namespace penstock::store
