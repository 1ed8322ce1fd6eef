#include "tensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

namespace npu::python {
namespace {

// The types that NumPy has, with its names for them.
constexpr std::array<std::pair<npu_type, const char*>, 14> kNumpyTypes{{
    {NPU_TYPE_PRED, "bool"},
    {NPU_TYPE_S8, "int8"},
    {NPU_TYPE_S16, "int16"},
    {NPU_TYPE_S32, "int32"},
    {NPU_TYPE_S64, "int64"},
    {NPU_TYPE_U8, "uint8"},
    {NPU_TYPE_U16, "uint16"},
    {NPU_TYPE_U32, "uint32"},
    {NPU_TYPE_U64, "uint64"},
    {NPU_TYPE_F16, "float16"},
    {NPU_TYPE_F32, "float32"},
    {NPU_TYPE_F64, "float64"},
    {NPU_TYPE_C64, "complex64"},
    {NPU_TYPE_C128, "complex128"},
}};

// Their dtypes by npu_type. Never released, since a daemon thread may outlast the module.
std::array<py::handle, NPU_TYPE_TOKEN> dtypes;

py::handle dtype_of(npu_type type) {
  const auto index = static_cast<size_t>(type);
  return index < dtypes.size() ? dtypes[index] : py::handle();
}

py::dict numpy_dtypes() {
  py::dict names;
  for (const auto& [type, name] : kNumpyTypes) names[npu_type_name(type)] = name;
  return names;
}

bool is_dense(const py::array& array) {
  constexpr int kFlags = py::array::c_style | int{py::detail::npy_api::NPY_ARRAY_ALIGNED_};
  return (array.flags() & kFlags) == kFlags;
}

bool has_type(const py::array& array, npu_type type) {
  const py::handle wanted = dtype_of(type);
  return wanted &&
         py::detail::npy_api::get().PyArray_EquivTypes_(array.dtype().ptr(), wanted.ptr());
}

py::object name_of(npu_type type) {
  const char* name = npu_type_name(type);
  return name != nullptr ? py::object(py::str(name)) : py::none();
}

void copy(py::array& array, const npu_tensor& tensor) {
  if (tensor.size == 0) return;
  const auto call = [&tensor, target = array.mutable_data()] {
    std::memcpy(target, tensor.data, tensor.size);
    return NPU_OK;
  };
  tensor.size < kLongCopy ? call() : without_gil(call);
}

// py::array's own constructor allocates twice more.
py::array empty_array(const py::dtype& dtype, std::span<const int64_t> shape) {
  std::array<Py_intptr_t, 32> sizes;
  if (shape.size() > sizes.size()) refuse("the tensor has more dimensions than NumPy allows");
  std::ranges::copy(shape, sizes.begin());
  const auto& numpy = py::detail::npy_api::get();
  PyObject* array = numpy.PyArray_NewFromDescr_(numpy.PyArray_Type_, dtype.inc_ref().ptr(),
                                                static_cast<int>(shape.size()), sizes.data(),
                                                nullptr, nullptr, 0, nullptr);
  if (array == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::array>(array);
}

using Reals = py::array_t<float, py::array::c_style>;

py::object quantize(py::handle descriptor, const Reals& real) {
  const Declaration declaration(descriptor);
  const std::vector<int64_t> shape(real.shape(), real.shape() + real.ndim());
  const npu_type type = declaration.get()->type;
  size_t size = 0;
  check(npu_type_byte_size(type, shape.data(), static_cast<int32_t>(shape.size()), &size));
  py::array_t<uint8_t> data(static_cast<py::ssize_t>(size));
  check(without_gil([&, source = real.data(), count = real.size(), target = data.mutable_data()] {
    return npu_quantize(declaration.get(), source, static_cast<size_t>(count), target, size);
  }));
  return py::cast(Encoded{std::move(data), type, shape});
}

Reals dequantize(py::handle descriptor, const Encoded& encoded) {
  const Declaration declaration(descriptor);
  const Borrowed source(encoded);
  Reals real(encoded.shape);
  check(without_gil([&, data = source.tensor(), count = real.size(), target = real.mutable_data()] {
    return npu_dequantize(declaration.get(), data.data, data.size, target,
                          static_cast<size_t>(count));
  }));
  return real;
}

}  // namespace

npu_type type_named(const std::optional<std::string>& name) {
  npu_type type = NPU_TYPE_UNSPECIFIED;
  if (name) check(npu_type_from_name(c_string(*name), &type));
  return type;
}

size_t byte_size(const std::string& type, const std::vector<int64_t>& shape) {
  size_t size = 0;
  check(npu_type_byte_size(type_named(type), shape.data(), static_cast<int32_t>(shape.size()),
                           &size));
  return size;
}

void require_plain(const py::array& array) {
  if (array.dtype().attr("hasobject").cast<bool>())
    refuse("an array of objects cannot be a tensor");
  if ((array.flags() & py::array::c_style) == 0) refuse("the buffer has gaps");
}

Encoded encode(const py::array& data, const std::optional<std::string>& type,
               std::vector<int64_t> shape) {
  require_plain(data);
  if (!is_dense(data)) refuse("encoded data must be aligned");
  return {data, type_named(type), std::move(shape)};
}

std::optional<Borrowed> Borrowed::from(py::handle value, npu_type type) {
  if (py::isinstance<py::array>(value)) {
    const auto array = py::reinterpret_borrow<py::array>(value);
    if (!is_dense(array) || !has_type(array, type)) return std::nullopt;
    return Borrowed({array, type, {array.shape(), array.shape() + array.ndim()}});
  }
  // Not isinstance, which may run Python code that changes the list in which the value lies.
  if (py::type::handle_of(value).is(py::type::handle_of<Encoded>()))
    return Borrowed(value.cast<Encoded>());
  return std::nullopt;
}

npu_tensor Borrowed::tensor() const {
  auto tensor = NPU_INIT(npu_tensor);
  tensor.data = encoded_.data.data();
  tensor.size = static_cast<size_t>(encoded_.data.nbytes());
  tensor.type = encoded_.type;
  tensor.rank = static_cast<int32_t>(encoded_.shape.size());
  tensor.shape = encoded_.shape.data();
  return tensor;
}

Declaration::Declaration(py::handle descriptor)
    : name_(descriptor.attr("name").cast<std::string>()),
      vision_(descriptor.attr("vision")),
      axis_scales_(descriptor.attr("axis_scales").cast<std::vector<float>>()),
      axis_zero_points_(descriptor.attr("axis_zero_points").cast<std::vector<int32_t>>()) {
  descriptor_.name = name_.empty() ? nullptr : c_string(name_);
  descriptor_.vision = std::string_view(vision_).data();
  descriptor_.vision_size = std::string_view(vision_).size();
  descriptor_.type = type_named(descriptor.attr("type").cast<std::optional<std::string>>());
  if (const py::object shape = descriptor.attr("shape"); !shape.is_none()) {
    shape_.reserve(py::len(shape) + 1);  // A scalar's shape is empty, but not null.
    for (const py::handle size : shape)
      shape_.push_back(size.is_none() ? -1 : size.cast<int64_t>());
    descriptor_.shape = shape_.data();
    descriptor_.rank = static_cast<int32_t>(shape_.size());
  }
  descriptor_.scale = descriptor.attr("scale").cast<float>();
  descriptor_.zero_point = descriptor.attr("zero_point").cast<int32_t>();
  if (!descriptor.attr("raw_scale").is_none()) descriptor_.flags = NPU_DESCRIPTOR_HAS_RAW;
  if (axis_scales_.size() != axis_zero_points_.size()) {
    refuse("each scale needs a zero point, got " + std::to_string(axis_scales_.size()) +
           " scales and " + std::to_string(axis_zero_points_.size()) + " zero points");
  }
  if (axis_scales_.empty()) return;
  descriptor_.axis = descriptor.attr("axis").cast<int32_t>();
  descriptor_.axis_count = static_cast<uint32_t>(axis_scales_.size());
  descriptor_.axis_scales = axis_scales_.data();
  descriptor_.axis_zero_points = axis_zero_points_.data();
}

py::dict descriptor_fields(const npu_descriptor& descriptor) {
  py::dict fields;
  fields["id"] = descriptor.id;
  fields["name"] = descriptor.name;
  fields["type"] = name_of(descriptor.type);
  fields["real_type"] = name_of(descriptor.real_type);
  fields["shape"] =
      descriptor.rank < 0 ? py::object(py::none()) : open_sizes(descriptor.shape, descriptor.rank);
  fields["size"] = descriptor.size;
  fields["scale"] = descriptor.scale;
  fields["zero_point"] = descriptor.zero_point;
  if (descriptor.axis_count > 0) fields["axis"] = descriptor.axis;
  fields["axis_scales"] = numbers(descriptor.axis_scales, descriptor.axis_count);
  fields["axis_zero_points"] = numbers(descriptor.axis_zero_points, descriptor.axis_count);
  fields["vendor_type"] = descriptor.vendor_type;
  fields["is_spike_train"] = (descriptor.flags & NPU_DESCRIPTOR_SPIKE_TRAIN) != 0;
  if (descriptor.vision_size > 0) {
    fields["vision"] =
        py::bytes(static_cast<const char*>(descriptor.vision), descriptor.vision_size);
  }
  if ((descriptor.flags & NPU_DESCRIPTOR_HAS_RAW) != 0) {
    fields["raw_scale"] = descriptor.raw_scale;
    fields["raw_zero_point"] = descriptor.raw_zero_point;
  }
  return fields;
}

py::object to_python(const npu_tensor& tensor, py::handle owner) {
  const std::span shape(tensor.shape, static_cast<size_t>(std::max(tensor.rank, 0)));
  const auto dtype = py::reinterpret_borrow<py::dtype>(dtype_of(tensor.type));
  if (!dtype) {
    py::array bytes = py::array_t<uint8_t>(static_cast<py::ssize_t>(tensor.size));
    copy(bytes, tensor);
    return py::cast(Encoded{std::move(bytes), tensor.type, {shape.begin(), shape.end()}});
  }
  if (owner) {
    auto array = py::reinterpret_borrow<py::array>(owner);
    if (array.data() == tensor.data) {
      const bool is_whole =
          has_type(array, tensor.type) &&
          std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim());
      return is_whole ? array : py::array(dtype, shape, tensor.data, owner);
    }
  }
  py::array array = empty_array(dtype, shape);
  copy(array, tensor);
  return array;
}

std::optional<py::array> array_for(const npu_descriptor& output) {
  const auto dtype = py::reinterpret_borrow<py::dtype>(dtype_of(output.type));
  if (!dtype || output.rank < 0) return std::nullopt;
  return empty_array(dtype, {output.shape, static_cast<size_t>(output.rank)});
}

void define_tensors(py::module_& module) {
  for (const auto& [type, name] : kNumpyTypes) dtypes.at(type) = py::dtype(name).release();
  py::class_<Encoded>(module, "Encoded")
      .def_readonly("data", &Encoded::data)
      .def_readonly("shape", &Encoded::shape)
      .def_property_readonly("type", [](const Encoded& encoded) { return name_of(encoded.type); });
  module.def("encode", encode);
  module.def("numpy_dtypes", numpy_dtypes);
  module.def("type_name", [](const std::string& name) { return name_of(type_named(name)); });
  module.def("type_bits", [](const std::string& name) { return npu_type_bits(type_named(name)); });
  module.def("byte_size", byte_size);
  module.def("quantize", quantize);
  module.def("dequantize", dequantize);
}

}  // namespace npu::python
