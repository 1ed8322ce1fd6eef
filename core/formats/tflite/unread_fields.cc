#include "formats/tflite/unread_fields.h"

#include <algorithm>

namespace npu::tflite {
namespace {

// A converter leaves out a field that has its default, so one that is there says something.
std::string field_past(const void* start, size_t known, std::string_view role) {
  if (start == nullptr) return "";
  const auto& table = *static_cast<const flatbuffers::Table*>(start);
  // The list of fields opens with its own size and the table's.
  const size_t entries = flatbuffers::ReadScalar<flatbuffers::voffset_t>(table.GetVTable()) / 2;
  for (size_t field = known; field + 2 < entries; ++field) {
    if (table.CheckField(
            flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field)))) {
      return cat("field ", field, " of ", role, " is set, and is newer than this version");
    }
  }
  return "";
}

template <class Table>
std::string field_past(const Table* table, std::string_view role) {
  return field_past(table, Table::MiniReflectTypeTable()->num_elems, role);
}

std::string field_past_options(const File& file, const void* options, int64_t kind,
                               const flatbuffers::TypeTable& kinds) {
  if (options == nullptr || kind == 0) return "";
  const int64_t* end = kinds.values + kinds.num_elems;
  const int64_t* found = std::find(kinds.values, end, kind);
  if (found == end) {
    // The verifier passes over kinds that the schema lacks.
    file.verify_table(options);
    return field_past(options, 0, "its options");
  }
  const auto table = kinds.type_refs[kinds.type_codes[found - kinds.values].sequence_ref];
  return field_past(options, table()->num_elems, "its options");
}

}  // namespace

std::string find_unread_field(const File& file, const schema::Operator& op) {
  const auto* connected = op.options_as<schema::FullyConnectedOptions>();
  if (connected != nullptr && size_of(connected->quant_spec()) > 0) {
    return "its quant_spec asks for an arithmetic that is not implemented";
  }
  for (const std::string& reason :
       {field_past(&op, "the operator"),
        field_past_options(file, op.options(), static_cast<int64_t>(op.options_type()),
                           *schema::OptionsTypeTable()),
        field_past_options(file, op.more_options(), static_cast<int64_t>(op.more_options_type()),
                           *schema::MoreOptionsTypeTable())}) {
    if (!reason.empty()) return reason;
  }
  return "";
}

std::string find_unread_field(const schema::Tensor& tensor) {
  const std::string own = field_past(&tensor, "the tensor");
  return own.empty() ? field_past(tensor.quantization(), "its quantization") : own;
}

}  // namespace npu::tflite
