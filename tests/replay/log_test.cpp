#include <zlib.h>

#include <random>
#include <sstream>

#include "logs.hpp"
#include "replay/timestamp.hpp"

namespace penstock::replay {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const std::string stamp = "[01/Jan/1970:00:01:00 +0000]";
const std::string plain = "192.0.2.1 - - " + stamp + R"( "GET /a HTTP/1.1" 200 5)";
const std::string plain_read = "60 192.0.2.1 GET /a 200";

struct Found {
  explicit Found(const Logs& logs) : reading(logs.read_into(*this)) {}

  void add(const Entry& entry) {
    std::string& text = entries.emplace_back(
        fmt::format("{} {} {} {}{} {}", std::chrono::duration<double>(entry.time.time_since_epoch()).count(),
                    entry.peer_name.empty() ? entry.peer.text() : entry.peer_name, entry.method, entry.host,
                    entry.target, entry.status.value_or(0)));
    for (const Field& field : entry.fields) text += fmt::format(" {}={}", field.name, field.value);
  }

  std::vector<std::string> entries;
  Reading reading;
};

std::string gzipped(const std::string& text) {
  const Logs file{""};
  gzFile out = gzopen(file.paths[0].c_str(), "wb");
  gzputs(out, text.c_str());
  gzclose(out);
  return (std::ostringstream() << std::ifstream(file.paths[0]).rdbuf()).str();
}

TEST(Timestamp, ReadsBothSpellingsInAnyZone) {
  const Time moment{1738155909s};
  const std::pair<const char*, std::optional<Time>> cases[] = {
      {"29/Jan/2025:13:05:09 +0000", moment},
      {"29/jan/2025:18:35:09 +0530", moment},
      {"29/Jan/2025:05:05:09.25 -0800", moment + 250ms},
      {"2025-01-29T13:05:09Z", moment},
      {"2025-01-30 00:05:09.000001999+11:00", moment + 1us},
      {"2024-02-29T00:00:00Z", Time{1709164800s}},
      {"2025-02-29T00:00:00Z", {}},
      {"2025-01-29T13:05:09", {}},
      {"2025-01-29T24:00:00Z", {}},
      {"29/Jam/2025:13:05:09 +0000", {}},
      {"31/Dec/1969:23:59:59 +0000", {}},
      {"", {}},
  };
  for (const auto& [text, time] : cases) EXPECT_EQ(parse_timestamp(text), time) << text;
}

TEST(Log, ReadsTheFormatsThatServersWrite) {
  const std::string get = " " + stamp + R"( "GET /a HTTP/2.0" 200 5)";
  const std::pair<std::string, std::string> cases[] = {
      {plain, plain_read},
      {plain + R"( "-" "say \"hi\" \x22" rt=0.003 "more")", plain_read + R"( User-Agent=say "hi" ")"},
      {plain + R"( "/from" "-" "198.51.100.1, 10.0.0.1")",
       plain_read + " Referer=/from X-Forwarded-For=198.51.100.1, 10.0.0.1"},
      {"192.0.2.1 - Ann Smith" + get, plain_read},
      {"192.0.2.1:5123 - -" + get, plain_read},
      {"::ffff:192.0.2.1 - -" + get, plain_read},
      {"192.0.2.1, 10.0.0.1 - -" + get, plain_read},
      {"[2001:db8::1]:80 - -" + get, "60 2001:db8::1 GET /a 200"},
      {"fe80::1%eth0 - -" + get, "60 fe80::1 GET /a 200"},
      {"crawler.example.net - -" + get, "60 crawler.example.net GET /a 200"},
      {"example.com:443 192.0.2.1 - -" + get, "60 192.0.2.1 GET example.com:443/a 200"},
      {"192.0.2.1 - - " + stamp + R"( "GET http://example.com/a?b HTTP/1.0" 499 0)",
       "60 192.0.2.1 GET example.com/a?b 0"},
      {"192.0.2.1 - - " + stamp + R"( "GET /caf\xC3\xa9\\ HTTP/1.1" - -)", "60 192.0.2.1 GET /café\\ 0"},
      {"192.0.2.1 - - " + stamp + R"( "OPTIONS * HTTP/1.0" 200 5)", "60 192.0.2.1 OPTIONS * 200"},
      {R"({"time":59.9,"ip":"192.0.2.1","method":"GET","path":"/"})", "59.9 192.0.2.1 GET / 0"},
      {R"({"time":"1970-01-01T01:01:00+01:00","ip":"192.0.2.1","method":"GET","path":"/a","status":"200"})",
       plain_read},
      {R"({"time":60,"ip":"192.0.2.1","method":"GET","path":"/a","headers":{"host":"h","A":["1","2"]}})",
       "60 192.0.2.1 GET h/a 0 host=h A=1 A=2"},
      {R"({"time":60,"ip":"192.0.2.1","method":"GET","path":"/a","status":429,"result":"refused"})",
       "60 192.0.2.1 GET /a 0"},
  };
  for (const auto& [line, expected] : cases)
    EXPECT_THAT(Found({line}).entries, ElementsAre(expected)) << line;
}

TEST(Log, ReadsUntidyFilesAsClean) {
  for (const std::string& content : {
           plain + "\r\n" + plain + "\r\n",
           plain + "\r" + plain + "\r",
           "\xef\xbb\xbf" + plain + "\n\xef\xbb\xbf" + plain,
           "\n \t\n  " + plain + " \n\n" + std::string(9, '\0') + plain + "\n\n",
           gzipped(plain + "\n") + gzipped(plain + "\n"),
       }) {
    const Found found({content});
    EXPECT_THAT(found.entries, ElementsAre(plain_read, plain_read));
    EXPECT_EQ(found.reading.skipped, 0U);
  }
}

TEST(Log, SkipsLinesWithNoRequestAndShowsTheFirst) {
  std::string content = "\x1b[2J /reset?token=secret\n" + std::string(1 << 20, 'x') + "\n";
  for (const char* request : {"-", R"(\x16\x03\x01)", "PRI * HTTP/2.0", R"(t3 12.1.2\n)"}) {
    content += fmt::format("192.0.2.1 - - {} \"{}\" 400 0\n", stamp, request);
  }
  content +=
      requests(1, 1.7e12) + requests(1, 1, "nobody") + "{\"time\":\n" + std::string(9000, '{') + "\n" + plain;
  const Found found({content});
  EXPECT_THAT(found.entries, ElementsAre(plain_read));
  EXPECT_EQ(found.reading.skipped, 10U);
  ASSERT_EQ(found.reading.first_skipped.size(), 5U);
  const auto shown = [&](int at) { return found.reading.describe(found.reading.first_skipped[at]); };
  EXPECT_THAT(shown(0),
              testing::EndsWith(".log:1: neither the common or combined format nor one JSON object a line: "
                                R"(\x1b)"
                                "[2J /reset..."));
  EXPECT_THAT(shown(1), HasSubstr(".log:2: longer than 256 KiB"));
  EXPECT_THAT(shown(2), HasSubstr(".log:3: no HTTP request"));
}

TEST(Log, NamesWhyAFileCannotBeRead) {
  const std::string whole = gzipped(requests(5000, 0, "192.0.2.1", "GET /", "", 0.37));
  std::string damaged = whole;
  damaged[damaged.size() - 6] ^= 1;
  const std::pair<std::string, const char*> cases[] = {
      {"", "empty"},
      {"\n\n", "empty"},
      {"\ntime,ip\n1,192.0.2.1\n", "no line holds a request; line 2: neither the common"},
      {whole.substr(0, whole.size() / 2), "cut short"},
      {whole.substr(0, whole.size() - 1), "cut short"},
      {damaged, "damaged"},
      {"BZh91AY", "bzcat"},
      {"\xff\xfe\x31", "UTF-16"},
  };
  for (const auto& row : cases) {
    EXPECT_THAT([&] { Found({row.first}); }, ThrowsMessage<std::runtime_error>(HasSubstr(row.second)));
  }
  EXPECT_THROW(Found({plain, "no log"}), std::runtime_error);
}

TEST(Log, AccountsForEveryLineHoweverDamaged) {
  std::mt19937 random(7);
  const std::string seeds[] = {
      plain + R"( "/from" "a\x22" "10.0.0.1")",
      R"({"time":"1970-01-01T01:01:00Z","ip":"::1","method":"GET","path":"/","headers":{"a":["b"]}})"};
  constexpr std::string_view marks = R"("\[]{}:, x0/-)";
  std::string content = plain + "\n";
  constexpr std::size_t lines = 20'000;
  for (std::size_t at = 1; at < lines; ++at) {
    std::string line = seeds[at % 2];
    for (int changes = 0; changes < 2; ++changes)
      line[1 + random() % (line.size() - 1)] = marks[random() % marks.size()];
    content += line.substr(0, at % 3 == 0 ? 1 + random() % line.size() : line.size()) + "\n";
  }
  const Found found({content});
  EXPECT_EQ(found.entries.size() + found.reading.skipped, lines);
}

}  // namespace
}  // namespace penstock::replay
