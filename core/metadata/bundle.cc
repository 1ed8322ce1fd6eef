#include "metadata/bundle.h"

#include <algorithm>
#include <deque>
#include <map>

#include "base/error.h"
#include "base/printable.h"
#include "metadata/zip.h"

namespace npu::metadata {
namespace {

std::string_view text_of(const Buffer& file) {
  return {file.data<char>(), static_cast<size_t>(file.size())};
}

// A few zeros come first, which align the members.
bool opens_like_zip(std::string_view file) {
  const size_t zeros = std::min({file.find_first_not_of('\0'), file.size(), size_t{64}});
  return file.substr(zeros).starts_with("PK\3\4");
}

// A later message would describe the member's bytes as if they were the whole file.
Buffer extract_model(const std::string& name, const ZipMember& member) {
  Buffer model = member.bytes();
  require(model.size() >= 8 && text_of(model).substr(4, 4) == "TFL3",
          "it is a zip archive whose member ", quote(name), " is not a TFLite model");
  return model;
}

}  // namespace

Buffer take_from_bundle(Buffer file, const std::string& member) {
  std::map<std::string, ZipMember> models;
  std::deque<Buffer> inner_bundles;
  const auto add_model = [&](const std::string& folder, const ZipMember& each) {
    // Language models go by names of their own.
    if (each.name.ends_with(".tflite") || each.name.starts_with("TF_LITE_"))
      models.emplace(folder + printable(each.name), each);
  };
  for (const ZipMember& each :
       opens_like_zip(text_of(file)) ? appended_zip(text_of(file)) : std::vector<ZipMember>()) {
    add_model("", each);
    if (!each.name.ends_with(".task")) continue;
    for (const ZipMember& inner : appended_zip(text_of(inner_bundles.emplace_back(each.bytes()))))
      add_model(printable(each.name) + "/", inner);
  }
  if (models.empty()) {
    if (!member.empty())
      fail(ErrorKind::kInvalidArgument,
           "the option \"member\" is for a .task bundle of models, and this is not one");
    return file;
  }
  const auto found = member.empty() && models.size() == 1 ? models.begin() : models.find(member);
  if (found != models.end()) return extract_model(found->first, found->second);
  std::vector<std::string> names;
  names.reserve(models.size());
  for (const auto& [name, model] : models) names.push_back(quote(name));
  fail(ErrorKind::kInvalidArgument,
       member.empty() ? "the bundle holds several models"
                      : cat("the bundle has no model ", quote(member)),
       "; give the option \"member\" one of ", join(names));
}

}  // namespace npu::metadata
