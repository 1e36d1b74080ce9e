#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parser.hpp>

#include <vector>

#include "line_parser.hpp"
#include "timestamp.hpp"

namespace penstock::replay {
namespace {

namespace json = boost::json;

std::string_view text_of(const json::value& value) {
  return value.is_string() ? trim(value.get_string()) : std::string_view();
}

/// Also from a string, which is how nginx writes every variable.
std::optional<double> number_of(const json::value& value) {
  return value.is_number() ? value.to_number<double>() : parse_number<double>(text_of(value));
}

/// The bound, past the year 5000, tells seconds from milliseconds.
std::optional<Micros> seconds_of(const json::value& value) {
  const auto seconds = number_of(value);
  if (!seconds || !(*seconds >= 0 && *seconds < 1e11)) return std::nullopt;
  return std::chrono::round<Micros>(std::chrono::duration<double>(*seconds));
}

std::optional<Time> time_of(const json::value& value) {
  if (const auto stamp = parse_timestamp(text_of(value))) return stamp;
  const auto seconds = seconds_of(value);
  return seconds ? std::optional(Time(*seconds)) : std::nullopt;
}

/// An object's members, each a string or a list of strings.
Fields fields_of(const json::value& value, std::vector<Field>& fields) {
  fields.clear();
  if (!value.is_object()) return {};
  for (const auto& member : value.get_object()) {
    const auto* list = member.value().if_array();
    for (const json::value& item :
         list ? std::span(list->data(), list->size()) : std::span(&member.value(), 1)) {
      if (item.is_string()) fields.push_back({member.key(), text_of(item)});
    }
  }
  return fields;
}

}  // namespace

struct JsonLogParser::Scratch {
  std::array<unsigned char, 8192> buffer{};
  json::monotonic_resource memory{buffer.data(), buffer.size()};
  json::parser parser{{}, {.allow_trailing_commas = true}};
  std::optional<json::value> document;
  std::vector<Field> headers;
  std::vector<Field> digests;

  const json::object* read(std::string_view line) {
    document.reset();
    parser.reset(&memory);
    memory.release();
    json::error_code error;
    parser.write(line, error);
    return error ? nullptr : document.emplace(parser.release()).if_object();
  }
};

JsonLogParser::JsonLogParser() : scratch_(std::make_unique<Scratch>()) {}

JsonLogParser::~JsonLogParser() = default;

Flaw JsonLogParser::parse(std::string_view line, Entry& entry) {
  const json::object* object = scratch_->read(line);
  if (object == nullptr) return "not a whole JSON object";
  const json::value absent;
  const auto member = [&](std::string_view name) -> const json::value& {
    const json::value* found = object->if_contains(name);
    return found != nullptr ? *found : absent;
  };

  const auto time = time_of(member("time"));
  if (!time) return "no \"time\" in Unix seconds, or in RFC 3339 with a zone";
  entry.time = *time;
  const auto peer = parse_peer(text_of(member("ip")));
  if (!peer) return "no address in \"ip\"";
  entry.peer = *peer;

  const json::value& headers = member("headers");
  entry.fields = fields_of(headers, scratch_->headers);
  entry.all_fields = headers.is_object();
  entry.host = first_value(entry.fields, "Host").value_or(text_of(member("host")));
  if (set_request(text_of(member("method")), text_of(member("path")), entry)) {
    return "no \"method\", or no \"path\" that starts with a slash";
  }

  const auto result = text_of(member("result"));
  entry.rejected = result == "rejected" || result == "shed";
  entry.plan = text_of(member("plan"));
  entry.consumer = text_of(member("consumer"));
  entry.digests = fields_of(member("clients"), scratch_->digests);
  // What the proxy answered itself says nothing of what the upstream would have.
  if (result != "refused" && result != "unavailable") {
    const double status = number_of(member("status")).value_or(0);
    if (status > 0 && status < 1000) entry.status = response_status(static_cast<int>(status));
    entry.duration = seconds_of(member("duration"));
  }
  return std::nullopt;
}

}  // namespace penstock::replay
