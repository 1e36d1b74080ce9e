// What people and their clients write.

#include <openssl/hmac.h>

#include "fuzz/targets.hpp"
#include "penstock/config/config.hpp"
#include "penstock/config/units.hpp"
#include "penstock/policy/forwarding.hpp"
#include "replay/line_parser.hpp"

namespace penstock::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view secret = "0123456789abcdef0123456789abcdef";
constexpr Time now{1'800'000'000s};

constexpr std::string_view sample = R"(upstream: http://127.0.0.1:3000
trusted_proxies: [10.0.0.0/8]
identity:
  api_key: {header: X-API-Key, basic: true, query: key, unlisted: separate}
plans: [free, pro]
consumers:
  acme: {plan: pro, api_keys: [k-1], ips: [192.0.2.0/24]}
limits:
  all: {by: [consumer, cookie.id], rate: 10/s, plans: {pro: {rate: 100/s, burst: 500}}}
  login: {by: body.user.name, algorithm: sliding_log, rate: 5/15min, count: {except: [2xx]}, ban: 1h}
  exports: {by: path.id, quota: 3/month, timezone: Asia/Seoul}
always: [all]
routes:
  - {match: GET /health, skip: [all]}
  - {match: POST /login, limits: [login]}
  - {match: "/projects/{id}/*", when: {query.full: [yes]}, limits: [exports], cost: 2}
)";

const policy::Assessment& assess(policy::Request request) {
  static const config::Config config = config::parse(sample, "sample.yaml");
  static policy::Assessor assessor;
  static policy::Assessment assessment;
  request.peer = *Address::parse("10.0.0.1");
  request.now = now;
  assessor.assess(*config.policy, request, assessment);
  return assessment;
}

void path(std::string_view input) {
  const std::string target = "/" + std::string(input);
  const policy::Assessment& assessment = assess({.method = "GET", .target = target});
  if (assessment.step != policy::Step::admit || !assessment.ticket.charges.empty()) return;
  // Nothing but /health is free, and no spelling has fewer bytes than the plain one.
  require(assessment.route->label == "GET /health" && input.size() >= 6,
          "only the exempt route goes uncounted");
}

void fields_and_body(std::string_view input) {
  std::vector<Field> fields;
  for (auto line = take_until(input, '\n'); !line.empty(); line = take_until(input, '\n')) {
    const auto name = take_until(line, ':');
    fields.push_back({name, trim(line)});
  }
  const auto& assessment = assess({.method = "POST", .target = "/login", .fields = fields, .body = input});
  require(assessment.step == policy::Step::reject || assessment.ticket.charges.size() >= 2,
          "a login meets both its limits");
}

void forwarded(std::string_view input) {
  const std::array trusted{*Cidr::parse("10.0.0.0/8")};
  for (const std::string_view name : {"X-Forwarded-For", "Forwarded"}) {
    const std::array fields{Field{name, input},
                            Field{name, name == "Forwarded" ? "for=192.0.2.7" : "192.0.2.7"}};
    const Address peer = *Address::parse("10.0.0.1");
    policy::forwarded_client(Fields(fields).first(1), name, peer, trusted);
    require(policy::forwarded_client(fields, name, peer, trusted) == Address::parse("192.0.2.7"),
            "what a client wrote cannot displace what the proxy added");
    const std::string joined = std::string(input) + ", " + std::string(fields[1].value);
    const Field one_line{name, joined};
    require(policy::forwarded_client({&one_line, 1}, name, peer, trusted) == Address::parse("192.0.2.7"),
            "nor when both stand on one line");
  }
}

/// The input is a header and a payload, a line each. Signing it gets the fuzzer past the signature.
void token(std::string_view input) {
  static const policy::JwtVerifier verifier({.secret = std::string(secret)});
  static policy::JwtCache cache(65536);
  require(cache.verify(verifier, input, now) == nullptr, "a token made without the secret is not believed");
  std::string jwt;
  append_base64url(jwt, take_until(input, '\n'));
  append_base64url(jwt += '.', input);
  std::array<unsigned char, 32> signature{};
  HMAC(EVP_sha256(), secret.data(), secret.size(), reinterpret_cast<const unsigned char*>(jwt.data()),
       jwt.size(), signature.data(), nullptr);
  append_base64url(jwt += '.', {reinterpret_cast<const char*>(signature.data()), signature.size()});
  const bool valid = cache.verify(verifier, jwt, now) != nullptr;
  require(valid == (cache.verify(verifier, jwt, now) != nullptr), "the cache gives the same answer");
}

void rate(std::string_view input) {
  if (const auto span = config::parse_duration(input))
    require(*span <= limit::max_period, "a duration is within the limit");
  config::Rate parsed;
  try {
    parsed = config::parse_rate(input);
  } catch (const std::invalid_argument&) {
    return;
  }
  require(config::parse_rate(config::rate_text(parsed)) == parsed, "a rate reads back as it is printed");
}

void configuration(std::string_view input) {
  try {
    config::parse(input, "fuzz.yaml");
  } catch (const config::Error& error) {
    for (std::string_view lines = error.what(); !lines.empty();) {
      require(take_until(lines, '\n').starts_with("fuzz.yaml:"), "each line of a fault names its file");
    }
  }
}

void log_line(std::string_view input) {
  static replay::CommonLogParser common;
  static replay::JsonLogParser json;
  replay::Entry entry;
  const replay::Flaw flaw = input.starts_with('{') ? json.parse(input, entry) : common.parse(input, entry);
  require(flaw || (!entry.method.empty() && !entry.target.empty()), "a line that is read holds a request");
}

}  // namespace

std::vector<Target> text_targets() {
  return {
      {"path", path, {"health", "a/../%68ealth/;x?key=k-1", "projects/042.json//x%2F?full=yes&full=no"}},
      {"fields_and_body",
       fields_and_body,
       {"Content-Type: application/json\nAuthorization: Basic ay0xOg==\n\n{\"user\":{\"name\":\" \\u00c4b "
        "\"}}",
        "Content-Type: application/x-www-form-urlencoded\nCookie: a=b; id=\"c\"\n\nuser.name=a+b%41&x",
        "Content-Type: multipart/form-data; boundary=b\n\n--b\r\nContent-Disposition: form-data; "
        "name=\"user.name\"\r\n\r\na\r\n--b--\r\n"}},
      {"forwarded",
       forwarded,
       {"[2001:db8::1]:80, 10.0.0.2", "for=\"[2001:db8::1]:80\";proto=https, for=unknown"}},
      {"token",
       token,
       {"{\"alg\":\"HS256\",\"typ\":\"JWT\"}\n{\"sub\":\"a\",\"exp\":1900000000,\"nbf\":1,\"aud\":[\"x\"]}"}},
      {"rate", rate, {"10,000/day", "100 per minute", "5/15min", "10r/s", "1h30m"}},
      {"configuration",
       configuration,
       {std::string(sample),
        "upstream: &a http://a\nlisten: [{address: \"[::]:80\"}]\nstore: {redis: "
        "\"${X:-rediss://u:p@h/1}\"}\n"}},
      {"log_line",
       log_line,
       {R"(192.0.2.1 - - [29/Jan/2025:00:00:13 +0900] "GET /a\x22?b HTTP/1.1" 200 5 "-" "agent \"x\"")",
        R"({"time":"2025-01-29T00:00:13.5Z","ip":"::1","method":"GET","path":"/","headers":{"a":"b"},"status":200})"}},
  };
}

}  // namespace penstock::fuzz
