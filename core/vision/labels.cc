#include "vision/labels.h"

#include <strings.h>

#include <algorithm>

#include "base/error.h"
#include "metadata/label_text.h"

namespace npu::vision {
namespace {

bool is_blank_label(const char* label) { return *label == '\0'; }

}  // namespace

ClassNames::ClassNames(Labels labels, std::optional<int64_t> classes)
    : names_(labels.begin(), labels.end()) {
  if (labels.empty()) return;
  const int64_t blanks = std::ranges::count_if(labels, is_blank_label);
  // Blank lines may stand for classes with no name. A single one may as well be a slip, in a list
  // that lacks the background.
  if (classes == std::ssize(labels) && blanks != 1) return;
  if (blanks > 0 && (!classes || classes == std::ssize(labels) || blanks == std::ssize(labels))) {
    const auto blank = std::ranges::find_if(labels, is_blank_label);
    fail(ErrorKind::kInvalidInput, "the labels have a blank line after ",
         blank == labels.begin() ? "their start" : quote(blank[-1]),
         "; delete it, or write ??? there if it stands for a class");
  }
  std::erase_if(names_, is_blank_label);
  const int64_t count = std::ssize(names_);
  if (metadata::is_placeholder(names_.front())) {
    if (!classes || count == *classes + 1) names_.erase(names_.begin());
  } else if (count == 1000 && classes == 1001) {
    names_.insert(names_.begin(), "background");
  }
  if (!classes && names_.size() == 80 && strcasecmp(names_[11], "stop sign") == 0) {
    fail(ErrorKind::kInvalidInput,
         "the labels are COCO's 80, and TensorFlow's SSDs number them to 90; if this one does not, "
         "add a last line of ???");
  }
  if (names_.empty() || (classes && classes != std::ssize(names_))) {
    fail(ErrorKind::kInvalidInput, "the model has ", classes ? cat(*classes) : "other",
         " classes, got ", counted(count, "label"));
  }
}

const char* ClassNames::of(int64_t index) const {
  if (names_.empty()) return nullptr;
  if (index >= std::ssize(names_)) {
    fail(ErrorKind::kInvalidInput, "the model found class ", index, ", got labels for only ",
         names_.size());
  }
  return names_[index];
}

}  // namespace npu::vision
