#include <vector>

#include "formats/nir/helper/support.h"

namespace npu::nir {
namespace {

void write_dataset(hid_t group, const Entry& entry) {
  const std::vector<hsize_t> extents(entry.shape.begin(), entry.shape.end());
  const Id space(extents.empty()
                     ? H5Screate(H5S_SCALAR)
                     : H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
  const bool is_array = entry.kind == Entry::Kind::kArray;
  const Id type = is_array ? hdf5_type(entry.type) : variable_string_type(H5T_CSET_UTF8);
  // Without times, equal documents give equal files.
  const Id creation(H5Pcreate(H5P_DATASET_CREATE));
  checked(H5Pset_obj_track_times(creation, false));
  const Id dataset(
      H5Dcreate2(group, entry.name.c_str(), type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
  if (count_elements(entry.shape) == 0) return;

  std::vector<const char*> strings;
  strings.reserve(entry.strings.size());
  for (const std::string& text : entry.strings) strings.push_back(text.c_str());
  const void* data = is_array ? entry.data.data<void>() : strings.data();
  checked(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
}

void write_members(hid_t group, const Entry& entry) {
  for (const Entry& member : entry.members) {
    if (member.is_group()) {
      const Id inner(H5Gcreate2(group, member.name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
      write_members(inner, member);
    } else {
      write_dataset(group, member);
    }
  }
}

}  // namespace

Buffer write_hdf5(const Entry& root) {
  const Id file(H5Fcreate(kNoPath, H5F_ACC_TRUNC, H5P_DEFAULT, in_memory_access()));
  write_members(file, root);
  checked(H5Fflush(file, H5F_SCOPE_GLOBAL));
  Buffer image(checked(H5Fget_file_image(file, nullptr, 0)));
  checked(H5Fget_file_image(file, image.data(), image.size()));
  return image;
}

}  // namespace npu::nir
