#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "penstock/limit/state.hpp"

/// The bytes that pass between this process and the script. docs/redis.md describes what is stored.
namespace penstock::store {

/// Appends `prefix:{digest}:limit:shape`.
void append_key(std::string& out, std::string_view prefix, const limit::Digest& client,
                std::string_view limit_name, limit::Shape shape);

/// Appends the low `size` bytes of `value`, least significant first.
void append_packed(std::string& out, std::int64_t value, std::size_t size);
/// Removes such a number from the front of `bytes`, which must hold it. `size` is at most 7.
std::int64_t take_packed(std::string_view& bytes, std::size_t size);

/// Appends the numbers that the script needs of a rule. `now` need only be right to within a day.
void append_rule(std::string& out, const limit::Rule& rule, limit::Shape shape, Time now, Micros lease);

/// Removes from the front of `bytes` a state as the script shows it after a charge of `amount`. A bucket,
/// a window and a ban are shown as they are stored. Whatever the bytes, a state that it returns can be
/// judged.
std::optional<limit::State> take_state(std::string_view& bytes, const limit::Rule& rule, limit::Shape shape,
                                       std::int64_t amount);

}  // namespace penstock::store
