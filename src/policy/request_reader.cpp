#include "request_reader.hpp"

#include "penstock/policy/spelling.hpp"

namespace penstock::policy {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view two_values = "The request gives two values for one name.";

Value unless_empty(std::string_view text) { return text.empty() ? Value() : text; }

/// CGI and WSGI backends see `X_Key` and `X-Key` as one field.
bool same_cgi_name(std::string_view a, std::string_view b) {
  const auto plain = [](char c) { return c == '_' ? '-' : to_lower(c); };
  return std::ranges::equal(a, b, {}, plain, plain);
}

std::string_view take_scheme(std::string_view& authorization) {
  const auto scheme = authorization.substr(0, authorization.find_first_of(" \t"));
  authorization = trim(authorization.substr(scheme.size()));
  return scheme;
}

bool is_json_type(std::string_view type) {
  return iequals(type, "application/json") ||
         (type.size() > 5 && iequals(type.substr(type.size() - 5), "+json"));
}

/// In any other charset, the bytes that we read are not the text that the backend reads.
bool has_readable_charset(std::string_view parameters) {
  while (!parameters.empty()) {
    auto parameter = take_until(parameters, ';');
    if (iequals(trim(take_until(parameter, '=')), "charset") &&
        !list_contains("utf-8,utf8,us-ascii,iso-8859-1", trim(parameter, " \t\""))) {
      return false;
    }
  }
  return true;
}

}  // namespace

void RequestReader::start(const Request& request, std::size_t max_body, Assessment& out) {
  request_ = &request;
  out_ = &out;
  max_body_ = max_body;
  body_fields_read_ = 0;
}

void RequestReader::reject(int status, std::string_view detail) {
  if (stopped()) return;
  out_->step = Step::reject;
  out_->rejection = {status, detail};
}

Value RequestReader::read(const Part& part, Need need) {
  switch (part.kind) {
    case Part::Kind::header:
      return plain_header(part.name);
    case Part::Kind::query:
      return query(part.name, need);
    case Part::Kind::cookie:
      return cookie(part.name);
    default:
      return body(part.name, need);
  }
}

Value RequestReader::header(std::string_view name) {
  Value found;
  bool named_exactly = false;
  for (const Field& field : request_->fields) {
    if (field.name.size() != name.size()) continue;
    const bool exact = field.name == name || iequals(field.name, name);
    if (!exact && !same_cgi_name(field.name, name)) continue;
    if (found && *found != field.value) {
      reject(400, two_values);
      return std::nullopt;
    }
    found = field.value;
    named_exactly |= exact;
  }
  if (named_exactly) return unless_empty(*found);
  // To believe it would let it pass a front proxy that strips the real name.
  if (found) reject(400, "A header's name has an underscore in place of a hyphen, or the reverse.");
  return std::nullopt;
}

Value RequestReader::plain_header(std::string_view name) {
  if (iequals(name, "Host")) {
    text_ = bare_host(request_->host);
    fold_case(text_);
    return unless_empty(text_);
  }
  Value value = header(name);
  if (!value || !iequals(name, "Authorization") || value->find_first_of(" \t") == npos) return value;
  text_ = take_scheme(*value);
  fold_case(text_);
  return text_.append(" ").append(*value);
}

Value RequestReader::credentials(std::string_view scheme) {
  Value value = header("Authorization");
  return value && iequals(take_scheme(*value), scheme) ? unless_empty(*value) : std::nullopt;
}

std::string_view RequestReader::query_text() const {
  auto target = request_->target;
  take_until(target, '?');
  return target;
}

Value RequestReader::query(std::string_view name, Need need) {
  const auto text = query_text();
  lookup_.reset(false);
  search_form(text, name, lookup_);
  if (lookup_.state != Lookup::State::absent && text.contains('#')) {
    reject(400, "The request target has a fragment.");
  }
  return conclude(lookup_, need);
}

Value RequestReader::cookie(std::string_view name) {
  lookup_.reset(false);
  for (const Field& field : request_->fields) {
    if (!iequals(field.name, "Cookie")) continue;
    for (auto rest = field.value; !rest.empty();) {
      auto pair = take_until(rest, ';');
      lookup_.key.clear();
      append_decoded(lookup_.key, trim(take_until(pair, '=')));
      if (lookup_.key != name) continue;
      append_decoded(lookup_.candidate, trim(pair, " \t\""));
      lookup_.accept();
    }
  }
  return conclude(lookup_, Need::value);
}

Value RequestReader::method_override() {
  Value method;
  const auto take = [&](Value named) {
    if (method && named && !iequals(*method, *named)) reject(400, "The request overrides its method twice.");
    if (named) method = named;
  };
  for (const Field& field : request_->fields) {
    for (const std::string_view name : {"X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override"}) {
      if (field.name.size() != name.size() || !same_cgi_name(field.name, name)) continue;
      for (auto rest = field.value; !rest.empty();) take(unless_empty(trim(take_until(rest, ','))));
    }
  }
  if (request_->target.contains('?')) take(query("_method"));
  return method;
}

Value RequestReader::body(std::string_view name, Need need) {
  if (stopped()) return std::nullopt;
  if (!request_->body) {
    out_->step = Step::read_body;
    return std::nullopt;
  }
  // Many frameworks merge the query into the body's fields, so a value there counts too. It does not satisfy
  // a condition, which may lead to a looser route.
  const Lookup& in_body = body_field(name);
  if (in_body.state == Lookup::State::absent && need != Need::counter) return std::nullopt;
  lookup_ = in_body;
  search_form(query_text(), name, lookup_);
  return conclude(lookup_, need);
}

const Lookup& RequestReader::body_field(std::string_view name) {
  for (const BodyField& field : std::span(body_fields_).first(body_fields_read_)) {
    if (field.name == name) return field.lookup;
  }
  if (body_fields_read_ == body_fields_.size()) body_fields_.emplace_back();
  BodyField& field = body_fields_[body_fields_read_++];
  field.name = name;
  field.lookup.reset(true);
  if (!request_->body->empty()) search_body(name, field.lookup);
  return field.lookup;
}

void RequestReader::search_body(std::string_view name, Lookup& lookup) {
  std::string_view content = *request_->body;
  if (content.size() > max_body_) return reject(413, "The body is too large for this endpoint.");
  if (const Value coding = header("Content-Encoding"); coding && !iequals(*coding, "identity")) {
    return reject(415, "This endpoint takes no compressed body.");
  }
  auto parameters = header("Content-Type").value_or("");
  const auto type = trim(take_until(parameters, ';'));
  const bool is_form = iequals(type, "application/x-www-form-urlencoded");
  if ((!is_form && !is_json_type(type)) || !has_readable_charset(parameters)) {
    return reject(415,
                  "This endpoint takes application/json or application/x-www-form-urlencoded, in UTF-8.");
  }
  if (content.starts_with("\ufeff")) content.remove_prefix(3);
  // Some backends read JSON whatever the type says, and `curl -d` labels it a form.
  const auto start = trim(content, " \t\r\n");
  const bool is_json =
      !is_form || start.starts_with('{') || start.starts_with("[{") || content.substr(0, 4).contains('\0');
  if (is_json && !search_json(content, name, lookup)) {
    return reject(400, "The body is not a JSON object, or is nested too deeply.");
  }
  if (is_form) search_form(content, name, lookup);
}

Value RequestReader::conclude(const Lookup& lookup, Need need) {
  if (lookup.state == Lookup::State::conflict) reject(400, two_values);
  if (lookup.state == Lookup::State::structure) {
    if (need == Need::presence) return "structure";
    reject(400, "The request gives a list or an object where one value belongs.");
  }
  return stopped() ? std::nullopt : unless_empty(lookup.value);
}

}  // namespace penstock::policy
