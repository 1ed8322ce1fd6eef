// Tensors and descriptors on their way between Python and the C ABI.
#pragma once

#include <pybind11/numpy.h>

#include <optional>

#include "support.h"

namespace npu::python {

// Data that is laid out as the library reads it, with the type and shape that it stands for. It
// carries what an array alone cannot: raw bytes, and the types that NumPy lacks.
struct Encoded {
  py::array data;
  npu_type type;
  std::vector<int64_t> shape;
};

// Refuses an array whose memory is not one run of plain bytes.
void require_plain(const py::array& array);

Encoded encode(const py::array& data, const std::optional<std::string>& type,
               std::vector<int64_t> shape);

// A tensor that points into Python's memory, and the references that keep it there.
class Borrowed {
 public:
  explicit Borrowed(Encoded encoded) : encoded_(std::move(encoded)) {}
  // Nothing, unless `value` is an Encoded or an array that can be read in place as `type`.
  static std::optional<Borrowed> from(py::handle value, npu_type type);

  [[nodiscard]] npu_tensor tensor() const;

 private:
  Encoded encoded_;
};

// A descriptor that owns what it points to, read from an npu.Descriptor.
class Declaration {
 public:
  explicit Declaration(py::handle descriptor);
  Declaration(const Declaration&) = delete;
  Declaration& operator=(const Declaration&) = delete;

  [[nodiscard]] const npu_descriptor* get() const { return &descriptor_; }

 private:
  npu_descriptor descriptor_ = NPU_INIT(npu_descriptor);
  std::string name_;
  py::bytes vision_;
  std::vector<int64_t> shape_;
  std::vector<float> axis_scales_;
  std::vector<int32_t> axis_zero_points_;
};

// The fields of an npu.Descriptor.
py::dict descriptor_fields(const npu_descriptor& descriptor);

// An array, or an Encoded if NumPy lacks the type. It is a view of `owner` if that holds the
// tensor's data, and otherwise a copy.
py::object to_python(const npu_tensor& tensor, py::handle owner = {});

// An array for this output to be written to, or nothing if NumPy lacks its type.
std::optional<py::array> array_for(const npu_descriptor& output);

npu_type type_named(const std::optional<std::string>& name);
size_t byte_size(const std::string& type, const std::vector<int64_t>& shape);

// Copies of at least this many bytes take long enough to be worth giving up the GIL.
constexpr size_t kLongCopy = size_t{1} << 20;

}  // namespace npu::python
