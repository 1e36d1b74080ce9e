#include <gtest/gtest.h>

#include "penstock/policy/consumers.hpp"
#include "penstock/policy/forwarding.hpp"

namespace penstock::policy {
namespace {

std::string client_behind(const char* header, std::initializer_list<const char*> lines) {
  std::vector<Field> fields{{"Accept", "*/*"}};
  for (const char* line : lines) fields.push_back({header, line});
  const Cidr trusted[] = {*Cidr::parse("10.0.0.0/8")};
  return forwarded_client(fields, lowercase(header), *Address::parse("10.0.0.1"), trusted).text();
}

TEST(ForwardedClient, IsTheRightmostUntrustedEntry) {
  const std::pair<const char*, const char*> cases[] = {
      {"192.0.2.7", "192.0.2.7"},           {"198.51.100.1, 192.0.2.7, 10.0.0.2", "192.0.2.7"},
      {"10.0.0.3,10.0.0.2", "10.0.0.3"},    {"192.0.2.7:4711", "192.0.2.7"},
      {"192.0.2.7, ,", "192.0.2.7"},        {"::ffff:192.0.2.7", "192.0.2.7"},
      {"::ffff:192.0.2.7:80", "192.0.2.7"}, {"2001:db8::1", "2001:db8::1"},
      {"[2001:DB8::1]:443", "2001:db8::1"}, {"fe80::1%eth0", "fe80::1"},
      {"\"open, 192.0.2.7", "192.0.2.7"},   {"192.0.2.7, unknown, 10.0.0.2", "10.0.0.2"},
      {"192.0.2.7, junk", "10.0.0.1"},      {"", "10.0.0.1"},
  };
  for (const auto& [line, client] : cases)
    EXPECT_EQ(client_behind("X-Forwarded-For", {line}), client) << line;
  EXPECT_EQ(client_behind("X-Forwarded-For", {"198.51.100.1", "192.0.2.7", "10.0.0.2"}), "192.0.2.7");
}

TEST(ForwardedClient, ReadsTheStandardField) {
  const std::pair<const char*, const char*> cases[] = {
      {"for=192.0.2.7;proto=https", "192.0.2.7"},
      {"for=198.51.100.1, proto=https; For=\"[2001:db8::1]:80\", for=10.0.0.2", "2001:db8::1"},
      {"for=192.0.2.7;host=\"a,for=198.51.100.1;for=198.51.100.2\"", "192.0.2.7"},
      {"for=\"open, for=192.0.2.7", "192.0.2.7"},
      {"for=198.51.100.1, for=_hidden", "10.0.0.1"},
      {"for=198.51.100.1, proto=https", "10.0.0.1"},
  };
  for (const auto& [line, client] : cases) EXPECT_EQ(client_behind("Forwarded", {line}), client) << line;
}

std::string digest_text(const Identifier& identifier, std::string_view secret = {}) {
  std::string text;
  append_base64url(text, Digester(secret).digest(identifier).view());
  return text;
}

// The expected values come from Python's hashlib and hmac. They name stored counters: never change them.
TEST(Digest, IsPinned) {
  Identifier identifier;
  identifier.add(*Address::parse("192.0.2.7"));
  EXPECT_EQ(identifier.bytes(), std::string_view("a\0\0\0\4\xc0\0\2\7", 9));
  EXPECT_EQ(digest_text(identifier), "EINyBxXjhpuw8UPQ1hWM6Q");
  EXPECT_EQ(digest_text(identifier, "secret"), "J_4Y5F19DWAU6-IBUtp_vw");
  EXPECT_EQ(digest_text(identifier, std::string(65, 's')), "VacTEhcF3-kNO1D2ZYoigw");

  identifier.clear();
  identifier.add(*Address::parse("2001:db8:1:2::9"));
  identifier.add(hash_key("k-1"));
  for (const Tag tag : {Tag::user, Tag::consumer, Tag::global, Tag::route, Tag::header, Tag::query,
                        Tag::cookie, Tag::path, Tag::claim, Tag::body, Tag::preflight}) {
    identifier.add(tag, "x");
  }
  EXPECT_EQ(digest_text(identifier), "PlGTFW95k7umEmC22Ie3lA");
}

TEST(Key, IsTheSameWrittenPlainOrHashed) {
  const std::string hashed = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  EXPECT_EQ(key_text(hash_key("abc")), hashed);
  EXPECT_EQ(parse_key(hashed), parse_key("abc"));
  EXPECT_FALSE(parse_key(hashed + "0"));
  EXPECT_FALSE(parse_key("sha256:" + std::string(64, 'g')));
}

TEST(Directory, ChangingACopyLeavesTheOriginal) {
  Directory original;
  for (int number = 0; number < 500; ++number) {
    const std::string name = std::to_string(number);
    original.add(
        std::make_shared<Consumer>(Consumer{.name = name, .keys = {hash_key(name)}, .users = {name}}));
  }
  Directory copy = original;
  copy.remove("7");
  copy.add(std::make_shared<Consumer>(Consumer{.name = "new", .keys = {hash_key("7")}}));

  EXPECT_EQ(original.consumer_with_key(hash_key("7"))->name, "7");
  EXPECT_EQ(original.consumer_named("new"), nullptr);
  original = {};
  EXPECT_EQ(copy.consumer_with_key(hash_key("7"))->name, "new");
  EXPECT_EQ(copy.consumer_with_user("7"), nullptr);
  EXPECT_EQ(copy.consumer_with_user("8")->name, "8");
}

TEST(Terms, SettleOnTheStatusAndThenTheFigure) {
  const limit::Charge charge{.cost = 10};
  const Terms counted{.counted_statuses = std::bitset<600>().set(401)};
  EXPECT_EQ(counted.final_cost(charge, 401, 3), 10);
  EXPECT_EQ(counted.final_cost(charge, 200, {}), 0);
  EXPECT_EQ(counted.final_cost(charge, {}, {}), 10);

  const Terms charged{.figure = Figure{}};
  EXPECT_EQ(charged.final_cost(charge, 200, 0), 0);
  EXPECT_EQ(charged.final_cost(charge, 200, 25), 25);
  EXPECT_EQ(charged.final_cost(charge, 200, -5), 10);
  EXPECT_EQ(charged.final_cost(charge, 200, {}), 10);
  EXPECT_EQ(charged.final_cost(charge, 200, INT64_MAX), limit::max_count);
}

}  // namespace
}  // namespace penstock::policy
