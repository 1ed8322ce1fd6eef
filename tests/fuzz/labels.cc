// A file of labels, a model with metadata and a zip archive at its end, or a .task bundle.

#include "exercise.h"
#include "targets.h"

namespace npu::fuzz {

void run_labels(std::string_view file) {
  const npu_option labels_only{"labels_only", "true"};
  for (const size_t option_count : {0, 1}) {
    npu_metadata* metadata = nullptr;
    if (!succeeded(npu_metadata_read_memory(file.data(), file.size(), &labels_only, option_count,
                                            &metadata))) {
      continue;
    }
    auto info = NPU_INIT(npu_metadata_info);
    succeeded(npu_metadata_describe(metadata, &info));
    for (size_t index = 0; index < info.label_count; ++index) read_text(info.labels[index]);
    read_bytes(info.mean, info.mean_count * sizeof(float));
    read_bytes(info.std, info.std_count * sizeof(float));
    npu_metadata_release(metadata);
  }
  if (file.substr(0, 64).find("PK") == std::string_view::npos) return;
  Dice dice = Dice::hashed_from(file);
  // These are members of the bundles that the tests leave as seeds.
  for (const char* member : {"", "detector.tflite", "gestures.task/block.tflite"}) {
    OptionList options = load_options();
    if (*member != '\0') options.add("member", member);
    load_and_exercise(file, options, dice);
  }
}

}  // namespace npu::fuzz
