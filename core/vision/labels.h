#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace npu::vision {

using Labels = std::span<const char* const>;

// A list of labels, lined up with a model's classes.
class ClassNames {
 public:
  // SSD's post-processing does not tell its count of classes, and leaves the background out.
  ClassNames(Labels labels, std::optional<int64_t> classes);

  // Null if there are no labels.
  const char* of(int64_t index) const;

 private:
  std::vector<const char*> names_;
};

}  // namespace npu::vision
