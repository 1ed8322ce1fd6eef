#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "metadata/json.h"

namespace npu::metadata {

// The labels in a text file: a name on each line, perhaps after its number; CSV; or JSON.
// A blank line between two names stays, as "": only the count of classes can tell what it means.
std::vector<std::string> parse_labels(std::string_view text);

// Those in a list, or in a dictionary from numbers to names. Empty if it is neither.
std::vector<std::string> labels_of(const Json& names);

// Whether a label stands for the background, or for no class at all.
bool is_placeholder(const char* label);

}  // namespace npu::metadata
