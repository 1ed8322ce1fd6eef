#include "formats/external_data.h"

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/model_file.h"

namespace npu::formats {
namespace {

bool lies_under(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

[[noreturn]] void fail_outside(std::string_view location) {
  fail(ErrorKind::kInvalidModel, "its data is in ", quote(location),
       ", outside the model's folder");
}

std::filesystem::path relative_path(std::string_view location, const std::string& model_path) {
  if (model_path.empty()) {
    fail(ErrorKind::kInvalidModel, "its data is in the file ", quote(location),
         ", which a model in memory cannot reach; load the model by its path");
  }
  std::filesystem::path relative = std::filesystem::path(location).lexically_normal();
  require(!relative.empty() && location.find('\0') == std::string_view::npos,
          "its data is in a file without a usable name");
  if (!relative.is_relative() || *relative.begin() == "..") fail_outside(location);
  return relative;
}

// A download cache links a model and its data to one other folder, which counts as the model's too.
std::string resolved_path(const std::filesystem::path& relative, const std::string& model_path) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model_path, error).parent_path(), error);
  const fs::path linked_folder = fs::canonical(model_path, error).parent_path();
  const fs::path file = fs::canonical(folder / relative, error);
  if (error || folder.empty() || linked_folder.empty()) {
    throw Error(ErrorKind::kIo,
                cat("cannot read the model's external data ", quote((folder / relative).string()),
                    ": ", error.message()),
                error.value());
  }
  if (!lies_under(file, folder) && !lies_under(file, linked_folder)) {
    fail_outside(relative.string());
  }
  return file;
}

// Shorter than the part if the file ends first.
Buffer read_part(const std::string& model_path, const ExternalData& part) {
  const std::filesystem::path relative = relative_path(part.location, model_path);
  const auto given = ask_file_reader(std::filesystem::path(model_path).parent_path() / relative);
  if (!given) return read_file(resolved_path(relative, model_path), part.offset, part.size);
  const auto rest = given->subspan(std::min<int64_t>(part.offset, std::ssize(*given)));
  return Buffer::copy_of(rest.data(), std::min<int64_t>(part.size, std::ssize(rest)));
}

}  // namespace

Buffer read_external_data(const std::string& model_path, const ExternalData& part) {
  require(part.offset >= 0 && part.size >= 0, "its data has a negative offset or size");
  Buffer data = read_part(model_path, part);
  require(data.size() == part.size, "its data is ", part.size, " bytes at offset ", part.offset,
          " of ", quote(part.location), ", and that file ends sooner");
  return data;
}

}  // namespace npu::formats
