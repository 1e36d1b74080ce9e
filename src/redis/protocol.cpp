#include "penstock/redis/protocol.hpp"

#include <hiredis/hiredis.h>

#include <array>
#include <boost/container/small_vector.hpp>
#include <boost/crc.hpp>
#include <new>
#include <utility>

#include "penstock/base/text.hpp"

namespace penstock::redis {
namespace {

Reply convert(const redisReply& from) {
  Reply reply;
  if (from.type == REDIS_REPLY_INTEGER) {
    reply.type = Reply::Type::integer;
    reply.integer = from.integer;
  } else if (from.type == REDIS_REPLY_ARRAY) {
    reply.type = Reply::Type::array;
    for (const redisReply* element : std::span(from.element, from.elements)) {
      reply.elements.push_back(convert(*element));
    }
  } else if (from.str != nullptr) {
    reply.type = from.type == REDIS_REPLY_ERROR ? Reply::Type::error : Reply::Type::text;
    reply.text.assign(from.str, from.len);
  }
  return reply;
}

struct KnownError {
  std::string_view word;
  Trouble trouble;
  std::string_view advice;
};

constexpr std::string_view use_cluster = "this Redis is a Cluster, so list it under store.cluster";
constexpr std::array<KnownError, 16> known_errors{{
    {"MOVED", Trouble::moved, use_cluster},
    {"ASK", Trouble::ask, use_cluster},
    {"CROSSSLOT", Trouble::cross_slot, use_cluster},
    {"TRYAGAIN", Trouble::try_again},
    {"NOSCRIPT", Trouble::no_script},
    {"CLUSTERDOWN", Trouble::not_serving},
    {"MASTERDOWN", Trouble::not_serving},
    {"LOADING", Trouble::not_serving},
    {"READONLY", Trouble::not_serving, "this server is a replica"},
    {"BUSY", Trouble::not_serving},
    {"OOM", Trouble::not_serving, "Redis is full"},
    {"MISCONF", Trouble::not_serving},
    {"NOREPLICAS", Trouble::not_serving},
    {"NOAUTH", Trouble::credentials, "credentials are missing: put the password in the store's URL"},
    {"WRONGPASS", Trouble::credentials, "wrong credentials: check the user and password in the store's URL"},
    {"NOPERM", Trouble::credentials, "the ACL of these credentials lacks a permission"},
}};

const KnownError* find_known(std::string_view error) {
  const auto* found = std::ranges::find(known_errors, take_until(error, ' '), &KnownError::word);
  return found == known_errors.end() ? nullptr : found;
}

}  // namespace

void append_command(std::string& out, std::span<const std::string_view> words) {
  boost::container::small_vector<const char*, 128> starts;
  boost::container::small_vector<std::size_t, 128> sizes;
  for (const std::string_view word : words) {
    starts.push_back(word.empty() ? "" : word.data());
    sizes.push_back(word.size());
  }
  sds command = nullptr;
  const auto size =
      redisFormatSdsCommandArgv(&command, static_cast<int>(words.size()), starts.data(), sizes.data());
  if (size < 0) throw std::bad_alloc();
  out.append(command, static_cast<std::size_t>(size));
  redisFreeSdsCommand(command);
}

void Decoder::Free::operator()(redisReader* reader) const { redisReaderFree(reader); }

Decoder::Decoder() : reader_(redisReaderCreate()) {
  if (!reader_) throw std::bad_alloc();
  // hiredis allocates for as many elements as an array announces, before any has come.
  static const redisReplyObjectFunctions usual = *reader_->fn;
  static redisReplyObjectFunctions bounded = [] {
    redisReplyObjectFunctions functions = usual;
    functions.createArray = [](const redisReadTask* task, auto size) {
      return std::cmp_greater(size, max_elements) ? nullptr : usual.createArray(task, size);
    };
    return functions;
  }();
  reader_->fn = &bounded;
}

bool Decoder::feed(std::string_view bytes, std::vector<Reply>& replies) {
  unfinished_ += bytes.size();
  if (unfinished_ > max_reply) return false;
  if (redisReaderFeed(reader_.get(), bytes.data(), bytes.size()) != REDIS_OK) return false;
  for (;;) {
    void* next = nullptr;
    if (redisReaderGetReply(reader_.get(), &next) != REDIS_OK) return false;
    if (next == nullptr) return true;
    const std::unique_ptr<void, void (*)(void*)> owner(next, freeReplyObject);
    replies.push_back(convert(*static_cast<redisReply*>(next)));
    unfinished_ = 0;
  }
}

Trouble classify(std::string_view error) {
  const KnownError* known = find_known(error);
  return known != nullptr ? known->trouble : Trouble::other;
}

std::string explain(std::string_view error) {
  constexpr std::size_t longest = 200;
  const std::string text = printable(error.substr(0, longest));
  const KnownError* known = find_known(error);
  if (known == nullptr || known->advice.empty()) return text;
  return std::string(known->advice) + " (" + text + ")";
}

std::uint16_t slot_of(std::string_view key) {
  const auto open = key.find('{');
  const auto close = key.find('}', open);
  if (close != std::string_view::npos && close > open + 1) key = key.substr(open + 1, close - open - 1);
  boost::crc_xmodem_t crc;
  crc.process_bytes(key.data(), key.size());
  return crc.checksum() % slot_count;
}

std::optional<Redirection> parse_redirection(std::string_view error, const HostPort& sender) {
  take_until(error, ' ');
  const auto slot = parse_number<std::uint16_t>(take_until(error, ' '));
  const auto colon = error.rfind(':');
  if (!slot || *slot >= slot_count || colon == std::string_view::npos) return std::nullopt;
  const auto port = parse_number<std::uint16_t>(error.substr(colon + 1));
  const std::string host(trim(error.substr(0, colon), "[]"));
  if (!port || host == "?") return std::nullopt;
  return Redirection{*slot, {host.empty() ? sender.host : host, *port}};
}

}  // namespace penstock::redis
