#pragma once

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

// The name of an operator in the schema, and of a macro in the <climits> of macOS and musl.
#undef ARG_MAX

#include "base/error.h"
#include "formats/request.h"
#include "formats/tflite/schema_generated.h"
#include "ir/value.h"

namespace npu::tflite {

// A FlatBuffer leaves out what is empty; these read such a field as empty.
template <class T>
int64_t size_of(const flatbuffers::Vector<T>* vector) {
  return vector == nullptr ? 0 : vector->size();
}
template <class T>
std::vector<int64_t> to_integers(const flatbuffers::Vector<T>* vector) {
  std::vector<int64_t> numbers(size_of(vector));
  for (int64_t index = 0; index < size_of(vector); ++index) {
    // Old converters did not align vectors of 64-bit numbers.
    T number;
    std::memcpy(&number, vector->Data() + index * sizeof(T), sizeof(T));
    numbers[index] = number;
  }
  return numbers;
}
inline std::string to_string(const flatbuffers::String* text) {
  return text == nullptr ? "" : text->str();
}

// Old files set only the short code, and codes above 127 do not fit in it.
inline schema::Builtin builtin_of(const schema::OperatorCode& code) {
  return std::max(static_cast<schema::Builtin>(code.short_code()), code.code());
}

// An entry by an index that the file gave.
template <class T>
const T& entry(const flatbuffers::Vector<flatbuffers::Offset<T>>* vector, int64_t index,
               const char* what) {
  require(index >= 0 && index < size_of(vector), "it refers to ", what, " ", index, ", and has ",
          size_of(vector));
  return *vector->Get(static_cast<flatbuffers::uoffset_t>(index));
}

// A verified .tflite file: every offset in it is in bounds. Its indices are still to be checked.
class File {
 public:
  explicit File(std::span<const std::byte> bytes, formats::Request request = {});

  const formats::Request& request() const { return request_; }

  const schema::Model& model() const { return *model_; }

  // For a table that the schema does not describe: its list of fields is in bounds.
  void verify_table(const void* table) const;

  // Data that is either in the FlatBuffer or, by offset and size, after it.
  std::span<const std::byte> payload(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset,
                                     uint64_t size) const;

  // An aligned copy of a buffer, made once however many tensors share it. Null if it is empty.
  ir::Constant buffer(uint32_t index);

  // Counts memory that importing takes. Parts of a file can be shared, called or sparse, so a small
  // one could otherwise ask for any amount.
  void spend(int64_t bytes);
  // The same, for memory that is in no Buffer.
  void spend_on_entries(int64_t bytes);
  // About what a tensor, an operator or an operand comes to.
  static constexpr int64_t kBytesPerEntry = 512;

  // Whether the subgraph had been called already.
  bool note_call(int64_t subgraph) { return !called_.insert(subgraph).second; }

 private:
  bool have_buffers_in_common() const;

  std::span<const std::byte> bytes_;
  formats::Request request_;
  bool discards_weights_ = false;
  int64_t spent_ = 0;
  MemoryCharge entries_;
  std::unordered_set<int64_t> called_;
  const schema::Model* model_;
  std::unordered_map<uint32_t, ir::Constant> buffers_;
};

}  // namespace npu::tflite
