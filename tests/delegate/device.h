#pragma once

// A TFLite external delegate for tests, which computes on the CPU. README.md lists its options.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "operators.h"

namespace test_delegate {

struct Device {
  tfl::Delegate base{};
  std::map<std::string, std::string> options;
  // By tensor index, as they were at Prepare.
  std::vector<Operand> operands;
  int partitions_begun = 0;
  int partitions_alive = 0;

  // Empty if it was not given.
  std::string option(const std::string& key) const {
    const auto found = options.find(key);
    return found == options.end() ? "" : found->second;
  }
  bool lists(const std::string& key, const std::string& word) const {
    return ("," + option(key) + ",").find("," + word + ",") != std::string::npos;
  }
  bool has(const std::string& quirk) const { return lists("quirks", quirk); }
  bool is_teflon() const {
    return std::ranges::any_of(std::array{"teflon", "early", "asserts", "no_activation", "operands",
                                          "versioned", "planes", "rocket"},
                               [this](const char* quirk) { return has(quirk); });
  }
  bool fails(const std::string& fault) const { return option("fault") == fault; }
  void log(const char* call) const {
    if (!option("log").empty()) std::ofstream(option("log"), std::ios::app) << call << "\n";
  }
};

// Dies as a driver would, if the host breaks a rule.
inline void insist(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "test delegate: the host broke this rule: %s\n", rule);
  std::abort();
}

inline Device& device_of(tfl::Delegate* delegate) { return *static_cast<Device*>(delegate->data); }

// From malloc, as TFLite's are.
tfl::IntArray* make_int_array(const std::vector<int32_t>& numbers);

// What the delegate makes of a node, with its quirks.
Step read_step(const Device& device, const tfl::Node& node, const tfl::Registration& registration);
tfl::Registration make_kernel();

// Writes all that the host shows, as JSON, to the file that the option "dump" names.
void dump(const Device& device, tfl::Context* context);

}  // namespace test_delegate
