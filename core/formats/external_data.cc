#include "formats/external_data.h"

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "base/error.h"
#include "base/file.h"

namespace npu::formats {
namespace {

bool lies_under(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

// A download cache links a model and its data to one other folder, which counts as the model's too.
std::string external_path(std::string_view location, const std::string& model_path) {
  namespace fs = std::filesystem;
  if (model_path.empty()) {
    fail(ErrorKind::kInvalidModel, "its data is in the file ", quote(location),
         ", which a model in memory cannot reach; load the model by its path");
  }
  const fs::path relative = fs::path(location).lexically_normal();
  const auto outside = cat("its data is in ", quote(location), ", outside the model's folder");
  require(!relative.empty() && location.find('\0') == std::string_view::npos,
          "its data is in a file without a usable name");
  require(relative.is_relative() && *relative.begin() != "..", outside);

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
  require(lies_under(file, folder) || lies_under(file, linked_folder), outside);
  return file;
}

}  // namespace

Buffer read_external_data(const std::string& model_path, const ExternalData& part) {
  require(part.offset >= 0 && part.size >= 0, "its data has a negative offset or size");
  Buffer data = read_file(external_path(part.location, model_path), part.offset, part.size);
  require(data.size() == part.size, "its data is ", part.size, " bytes at offset ", part.offset,
          " of ", quote(part.location), ", and that file ends sooner");
  return data;
}

}  // namespace npu::formats
