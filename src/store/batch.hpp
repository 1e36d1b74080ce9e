#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "job.hpp"
#include "penstock/config/settings.hpp"

namespace penstock::store {

struct Script {
  explicit Script(std::string text);

  std::string source;
  std::string sha;
};

const Script& batch_script();
const Script& overrides_script();
const Script& probe_script();

/// The key whose slot holds the overrides.
std::string overrides_key(std::string_view prefix);

/// Writes jobs as one script call. Kept between calls for its buffers.
class BatchWriter {
 public:
  explicit BatchWriter(const config::Store& settings) : settings_(settings) {}

  /// `now` is a guess at Redis's clock. With `impose_time`, which is for tests, the script goes by it.
  void append_call(std::string& out, std::span<const JobPtr> jobs, Time now, bool impose_time = false);

 private:
  struct SeenKey {
    std::size_t number = 0;     ///< From one, as Lua counts. So are the rules'.
    std::size_t last_item = 0;  ///< Its place in `items_`.
  };

  void append_overrides_call(std::string& out, const Job& job);
  void append_job(const Job& job);

  std::size_t rule_number(const Item& item);

  const config::Store& settings_;
  boost::unordered_flat_map<KeyId, SeenKey> keys_seen_;
  std::string keys_;
  std::vector<std::size_t> key_ends_;
  std::vector<std::pair<const limit::Rule*, limit::Shape>> rules_;
  std::string items_;
  std::string argument_;
  std::vector<std::string_view> words_;
};

/// Fills in the jobs of one call from the script's reply, and returns Redis's time. If the reply is not one
/// that the script gives, it returns nothing, and no job's status means anything.
std::optional<Time> read_batch_reply(std::string_view reply, std::span<const JobPtr> jobs);

}  // namespace penstock::store
