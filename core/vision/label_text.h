#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace npu::vision {

// The labels in a text file: a name on each line, perhaps after its number, or a dictionary.
// A blank line between two names stays, as "": only the count of classes can tell what it means.
std::vector<std::string> parse_labels(std::string_view text);

// Those in a dictionary from numbers to names, in Python's or JSON's spelling, that opens `text`.
// Empty if it opens with anything else.
std::vector<std::string> parse_label_dictionary(std::string_view text);

}  // namespace npu::vision
