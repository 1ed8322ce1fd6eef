// NIR documents as trees of Python objects. A group is a dict with bytes for keys. Anything else is
// (type, shape, array), or (None, shape, list of bytes) for strings.
#include "graph.h"
#include "signals.h"
#include "tensors.h"

namespace npu::python {
namespace {

using NirDocument = Owned<npu_nir, npu_nir_release>;

py::object nir_tree_at(const npu_nir* document, const std::string& path) {
  auto entry = NPU_INIT(npu_nir_entry);
  check(npu_nir_get(document, path.c_str(), &entry));
  const auto text_at = [&](size_t index) {
    const char* found = nullptr;
    check(npu_nir_text(document, path.c_str(), index, &found));
    return found;
  };
  if (entry.kind == NPU_NIR_GROUP) {
    py::dict members;
    for (size_t i = 0; i < entry.count; ++i) {
      members[py::bytes(text_at(i))] = nir_tree_at(document, path + "/" + text_at(i));
    }
    return members;
  }
  const py::tuple shape = numbers(entry.shape, entry.rank);
  if (entry.kind == NPU_NIR_STRINGS) {
    py::list strings;
    for (size_t i = 0; i < entry.count; ++i) strings.append(py::bytes(text_at(i)));
    return py::make_tuple(py::none(), shape, strings);
  }
  auto array = NPU_INIT(npu_tensor);
  array.data = entry.data;
  array.size = entry.size;
  array.type = entry.type;
  array.rank = entry.rank;
  array.shape = entry.shape;
  return py::make_tuple(npu_type_name(entry.type), shape, to_python(array));
}

void add_nir_members(npu_nir* document, const std::string& path, const py::dict& members) {
  for (const auto& [key, value] : members) {
    const auto name = key.cast<std::string>();
    if (py::isinstance<py::dict>(value)) {
      check(npu_nir_set_group(document, path.c_str(), c_string(name)));
      add_nir_members(document, std::string(path).append("/").append(name), value.cast<py::dict>());
      continue;
    }
    const auto [type, shape, data] =
        value.cast<std::tuple<std::optional<std::string>, std::vector<int64_t>, py::object>>();
    if (type) {
      const Borrowed array(encode(data, type, shape));
      const npu_tensor tensor = array.tensor();
      check(npu_nir_set_array(document, path.c_str(), c_string(name), &tensor));
      continue;
    }
    const auto strings = data.cast<std::vector<std::string>>();
    // The library takes their number from the shape, as it does the bytes of a u8 tensor.
    if (byte_size("u8", shape) != strings.size()) refuse("the strings do not fill their shape");
    std::vector<const char*> pointers;
    pointers.reserve(strings.size());
    for (const std::string& string : strings) pointers.push_back(string.c_str());
    check(npu_nir_set_strings(document, path.c_str(), c_string(name), pointers.data(), shape.data(),
                              static_cast<int32_t>(shape.size())));
  }
}

NirDocument to_nir_document(const py::dict& tree) {
  npu_nir* created = nullptr;
  check(npu_nir_create(&created));
  NirDocument document(created);
  add_nir_members(created, "", tree);
  return document;
}

py::object nir_read(const py::bytes& source, bool is_path, const Options& options) {
  const auto pairs = c_options(options);
  const std::string_view file = file_bytes(source, is_path);
  npu_nir* read = nullptr;
  call_interruptibly([&] {
    return is_path
               ? npu_nir_read(file.data(), pairs.data(), pairs.size(), &read)
               : npu_nir_read_memory(file.data(), file.size(), pairs.data(), pairs.size(), &read);
  });
  return nir_tree_at(NirDocument(read).get(), "");
}

void nir_write(const py::dict& tree, const std::string& path, bool validate) {
  const NirDocument document = to_nir_document(tree);
  call_interruptibly([&, target = c_string(path)] {
    return npu_nir_write(document.get(), target, validate ? 0 : NPU_NIR_PRESERVE);
  });
}

bool nir_equal(const py::dict& a, const py::dict& b) {
  int32_t equal = 0;
  check(npu_nir_equal(to_nir_document(a).get(), to_nir_document(b).get(), &equal));
  return equal != 0;
}

Closable<Graph> nir_build(const py::dict& tree, const Closable<Context>& on,
                          const Options& options) {
  const auto context = on.open();
  const NirDocument document = to_nir_document(tree);
  const auto pairs = c_options(options);
  npu_graph* graph = nullptr;
  call_interruptibly([&] {
    return npu_nir_build(document.get(), context->get(), pairs.data(), pairs.size(), &graph);
  });
  return adopt_graph(graph);
}

}  // namespace

void define_nir(py::module_& module) {
  module.def("nir_read", nir_read);
  module.def("nir_write", nir_write);
  module.def("nir_equal", nir_equal);
  module.def("nir_build", nir_build);
}

}  // namespace npu::python
