#include <gtest/gtest.h>

#include <random>

#include "fuzz/targets.hpp"

namespace penstock::fuzz {
namespace {

std::string mutate(const std::vector<std::string>& seeds, std::mt19937& random) {
  std::string input = seeds[random() % seeds.size()];
  for (auto edits = 1 + random() % 3; edits > 0; --edits) {
    const std::string& donor = seeds[random() % seeds.size()];
    const std::size_t at = random() % (input.size() + 1);
    const std::size_t removed = random() % 4;
    const bool borrow = random() % 2 == 0;
    const std::size_t from = random() % donor.size();
    const std::size_t count = random() % 12;
    input.replace(at, removed,
                  borrow ? donor.substr(from, count) : std::string(count % 2, static_cast<char>(random())));
  }
  return input;
}

class Fuzz : public testing::TestWithParam<Target> {};

TEST_P(Fuzz, KeepsItsPromisesUnderSeededMutations) {
  const Target& target = GetParam();
  std::mt19937 random(20270105);
  for (const std::string& seed : target.seeds)
    ASSERT_NO_THROW(target.run(seed)) << testing::PrintToString(seed);
  for (int round = 0; round < 3000; ++round) {
    const std::string input = mutate(target.seeds, random);
    ASSERT_NO_THROW(target.run(input)) << testing::PrintToString(input);
  }
}

INSTANTIATE_TEST_SUITE_P(All, Fuzz, testing::ValuesIn(all_targets()),
                         [](const auto& each) { return std::string(each.param.name); });

}  // namespace

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

}  // namespace penstock::fuzz
