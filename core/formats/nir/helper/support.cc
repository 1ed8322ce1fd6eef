#include "formats/nir/helper/support.h"

#include "base/error.h"

namespace npu::nir {
namespace {

Id flag_type() {
  Id type(H5Tenum_create(H5T_NATIVE_INT8));
  const int8_t values[] = {0, 1};
  checked(H5Tenum_insert(type, "FALSE", &values[0]));
  checked(H5Tenum_insert(type, "TRUE", &values[1]));
  return type;
}

Id half_type() {
  Id type(H5Tcopy(H5T_NATIVE_FLOAT));
  checked(H5Tset_fields(type, 15, 10, 5, 0, 10));
  checked(H5Tset_size(type, 2));
  checked(H5Tset_ebias(type, 15));
  return type;
}

Id complex_type(hid_t part) {
  const size_t size = H5Tget_size(part);
  Id type(H5Tcreate(H5T_COMPOUND, 2 * size));
  checked(H5Tinsert(type, "r", 0, part));
  checked(H5Tinsert(type, "i", size, part));
  return type;
}

}  // namespace

void fail_in_hdf5() {
  std::string cause = "no cause given";
  const auto take_innermost = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_innermost, &cause);
  fail(ErrorKind::kInvalidModel, "it is damaged: HDF5 says ", quote(cause));
}

Id in_memory_access() {
  constexpr size_t kGrowth = 1 << 20;
  Id access(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_core(access, kGrowth, false));
  return access;
}

Id hdf5_type(ir::Type type) {
  using ir::Type;
  const std::pair<Type, hid_t> plain[] = {
      {Type::kS8, H5T_NATIVE_INT8},    {Type::kS16, H5T_NATIVE_INT16},
      {Type::kS32, H5T_NATIVE_INT32},  {Type::kS64, H5T_NATIVE_INT64},
      {Type::kU8, H5T_NATIVE_UINT8},   {Type::kU16, H5T_NATIVE_UINT16},
      {Type::kU32, H5T_NATIVE_UINT32}, {Type::kU64, H5T_NATIVE_UINT64},
      {Type::kF32, H5T_NATIVE_FLOAT},  {Type::kF64, H5T_NATIVE_DOUBLE}};
  for (const auto& [ours, theirs] : plain) {
    if (ours == type) return Id(H5Tcopy(theirs));
  }
  if (type == Type::kPred) return flag_type();
  if (type == Type::kF16) return half_type();
  return complex_type(type == Type::kC64 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE);
}

Id variable_string_type(H5T_cset_t characters) {
  Id type(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type, H5T_VARIABLE));
  checked(H5Tset_cset(type, characters));
  return type;
}

}  // namespace npu::nir
