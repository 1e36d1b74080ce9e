#include "penstock/base/text.hpp"

#include <gtest/gtest.h>

#include "penstock/base/address.hpp"

namespace penstock {
namespace {

using namespace std::string_view_literals;

TEST(Text, JsonStringsHoldAnyBytes) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"plain", R"("plain")"},     {"a\"b\\c", R"("a\"b\\c")"}, {"a\nb\0"sv, R"("a\u000ab\u0000")"},
      {"한글", "\"한글\""},        {"\xff!", R"("\ufffd!")"},   {"\xed\x95", R"("\ufffd\ufffd")"},
      {"\xc2\x9b", R"("\u009b")"},
  };
  for (const auto& [text, expected] : cases) {
    std::string out;
    append_json_string(out, text);
    EXPECT_EQ(out, expected);
  }
}

TEST(Text, IgnoresTheCaseOfLettersAndOfNothingElse) {
  for (const std::size_t size : {1, 3, 4, 7, 8, 17}) {
    for (int pair = 0; pair < 256 * 256; ++pair) {
      std::string a(size, 'x');
      std::string b(size, 'X');
      const std::size_t at = pair % size;
      a[at] = static_cast<char>(pair / 256);
      b[at] = static_cast<char>(pair % 256);
      ASSERT_EQ(iequals(a, b), to_lower(a[at]) == to_lower(b[at])) << size << " " << pair;
    }
  }
}

TEST(Text, PrintableDisarmsTerminalCodes) {
  EXPECT_EQ(printable("é\x1b[2J\r\n\xff"), "é\\x1b[2J\\x0d\\x0a\\xff");
}

TEST(Text, Base64GoesBothWays) {
  std::string out = "x";
  append_base64url(out, "\xfb\xff\xfe\x01");
  EXPECT_EQ(out, "x-__-AQ");
  EXPECT_EQ(decode_base64("-__-AQ"), "\xfb\xff\xfe\x01");
  EXPECT_EQ(decode_base64("+//+AQ=="), "\xfb\xff\xfe\x01");
  EXPECT_EQ(decode_base64("ab cd"), std::nullopt);
  EXPECT_EQ(decode_base64("abcde"), std::nullopt);
}

TEST(Address, MappedAndPlainIpv4AreOne) {
  EXPECT_EQ(Address::parse("::ffff:192.0.2.7"), Address::parse("192.0.2.7"));
  EXPECT_EQ(Address::parse("::FFFF:c000:207")->text(), "192.0.2.7");
  EXPECT_EQ(Address::parse("2001:DB8:0::1")->text(), "2001:db8::1");
  for (const auto bad : {""sv, "1.2.3"sv, "1.2.3.4\0"sv, "1.2.3.4:80"sv, "[::1]"sv})
    EXPECT_FALSE(Address::parse(bad)) << bad;
}

TEST(Cidr, HoldsItsEdgesAndNoMore) {
  struct Case {
    const char *range, *address;
    bool inside;
  };
  const Case cases[] = {{"172.16.0.0/12", "172.31.255.255", true},
                        {"172.16.0.0/12", "172.32.0.0", false},
                        {"0.0.0.0/0", "203.0.113.1", true},
                        {"0.0.0.0/0", "2001:db8::1", false},
                        {"2001:db8::/33", "2001:db8:7fff::", true},
                        {"2001:db8::/33", "2001:db8:8000::", false},
                        {"192.0.2.1", "192.0.2.1", true}};
  for (const Case& c : cases)
    EXPECT_EQ(Cidr::parse(c.range)->contains(*Address::parse(c.address)), c.inside) << c.address;
  for (const char* bad : {"10.0.0.0/33", "::/129", "10.0.0.0/", "10.0.0.0/-1"})
    EXPECT_FALSE(Cidr::parse(bad)) << bad;
}

}  // namespace
}  // namespace penstock
