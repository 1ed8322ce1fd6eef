#include "base/text.h"

#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <random>

namespace npu {
namespace {

TEST_CASE("a real number is all of its text, in decimal and within range") {
  CHECK(parse_real("0.25") == 0.25);
  CHECK(parse_real("-.5e1") == -5);
  CHECK(parse_real("5e-324") == 5e-324);
  CHECK(parse_real("-inf") == -HUGE_VAL);
  CHECK(parse_real(std::string_view("1.57", 3)) == 1.5);
  for (const char* text : {"", " 1", "1 ", "+1", "1,5", "1e", "0x10", "1e999", "1e-999", "one"}) {
    CAPTURE(text);
    CHECK(!parse_real(text));
  }
  CHECK(!parse_real(std::string_view("1\0", 2)));
}

TEST_CASE("a float's exact text is short, and reads back as the same float") {
  CHECK(to_exact_text(10) == "10");
  CHECK(to_exact_text(0.1F) == "0.1");
  CHECK(to_exact_text(16777216) == "16777216");
  std::mt19937 random(1);
  for (int turn = 0; turn < 10000; ++turn) {
    const auto number = std::bit_cast<float>(static_cast<uint32_t>(random()));
    if (std::isnan(number)) continue;
    REQUIRE(static_cast<float>(parse_real(to_exact_text(number)).value()) == number);
  }
}

}  // namespace
}  // namespace npu
