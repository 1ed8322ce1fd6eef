#include "vision/metadata.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "formats/onnx/proto.h"
#include "formats/tflite/file.h"
#include "formats/tflite/importer.h"
#include "vision/label_text.h"
#include "vision/zip.h"

namespace npu::vision {
namespace {

// A table of TFLite's metadata, read by the numbers of its fields and verified as it is read.
// A table that is absent has no fields.
class MetadataTable {
 public:
  MetadataTable(flatbuffers::Verifier& verifier, const flatbuffers::Table* table)
      : verifier_(verifier), table_(table) {
    if (table != nullptr) check(table->VerifyTableStart(verifier) && verifier.EndTable());
  }

  static void check(bool holds) { require(holds, "its TFLite metadata is damaged"); }

  uint8_t byte(int field) const {
    if (table_ == nullptr) return 0;
    check(table_->VerifyField<uint8_t>(verifier_, slot(field), 1));
    return table_->GetField<uint8_t>(slot(field), 0);
  }
  MetadataTable table(int field) const { return {verifier_, pointer<flatbuffers::Table>(field)}; }

  template <class T>
  std::vector<T> numbers(int field) const {
    const auto* list = vector<T>(field);
    return list == nullptr ? std::vector<T>() : std::vector<T>(list->begin(), list->end());
  }

  std::vector<MetadataTable> tables(int field) const {
    const auto* list = vector<flatbuffers::Offset<flatbuffers::Table>>(field);
    std::vector<MetadataTable> result;
    for (uint32_t index = 0; index < tflite::size_of(list); ++index) {
      result.emplace_back(verifier_, list->Get(index));
    }
    return result;
  }
  MetadataTable first_of(int field) const {
    const auto all = tables(field);
    return all.empty() ? MetadataTable(verifier_, nullptr) : all.front();
  }

 private:
  static flatbuffers::voffset_t slot(int field) { return 4 + 2 * field; }

  template <class T>
  const T* pointer(int field) const {
    if (table_ == nullptr) return nullptr;
    check(table_->VerifyOffset(verifier_, slot(field)));
    return table_->GetPointer<const T*>(slot(field));
  }
  template <class T>
  const flatbuffers::Vector<T>* vector(int field) const {
    const auto* list = pointer<flatbuffers::Vector<T>>(field);
    check(verifier_.VerifyVector(list));
    return list;
  }

  flatbuffers::Verifier& verifier_;
  const flatbuffers::Table* table_;
};

// Fills in the normalization, and returns the name of the file of labels, if there is one.
std::string read_description(const Buffer& buffer, Metadata& metadata) {
  constexpr int kSubgraphs = 3;
  constexpr int kInputs = 2;
  constexpr int kOutputs = 3;
  constexpr int kProcessUnits = 4;
  constexpr int kFiles = 6;
  constexpr uint8_t kNormalization = 1;
  constexpr uint8_t kAxisLabels = 2;
  constexpr uint8_t kValueLabels = 3;

  const auto* start = buffer.data<uint8_t>();
  MetadataTable::check(buffer.size() < static_cast<int64_t>(FLATBUFFERS_MAX_BUFFER_SIZE));
  flatbuffers::Verifier verifier(start, buffer.size());
  MetadataTable::check(verifier.VerifyOffset(0) != 0);
  const MetadataTable subgraph =
      MetadataTable(verifier, flatbuffers::GetRoot<flatbuffers::Table>(start)).first_of(kSubgraphs);
  for (const MetadataTable& unit : subgraph.first_of(kInputs).tables(kProcessUnits)) {
    if (unit.byte(0) != kNormalization) continue;
    metadata.mean = unit.table(1).numbers<float>(0);
    metadata.deviation = unit.table(1).numbers<float>(1);
    break;
  }
  for (const MetadataTable& output : subgraph.tables(kOutputs)) {
    for (const MetadataTable& file : output.tables(kFiles)) {
      if (file.byte(2) != kAxisLabels && file.byte(2) != kValueLabels) continue;
      const std::vector<uint8_t> name = file.numbers<uint8_t>(0);
      return {name.begin(), name.end()};
    }
  }
  return "";
}

// Ultralytics appends one dictionary of its settings, with the labels under "names".
std::vector<std::string> exported_names(std::string_view settings) {
  for (const std::string_view key : {"'names':", "\"names\":"}) {
    const size_t at = settings.find(key);
    if (at != std::string_view::npos) {
      return parse_label_dictionary(settings.substr(at + key.size()));
    }
  }
  return {};
}

Metadata read_tflite_metadata(const Buffer& bytes) {
  tflite::File file(bytes.bytes());
  Metadata metadata;
  std::string label_file;
  const auto* entries = file.model().metadata();
  for (int64_t index = 0; index < tflite::size_of(entries); ++index) {
    const auto& entry = tflite::entry(entries, index, "metadata");
    if (tflite::to_string(entry.name()) != "TFLITE_METADATA") continue;
    if (const auto buffer = file.buffer(entry.buffer())) {
      label_file = read_description(*buffer, metadata);
    }
    break;
  }
  const auto members = appended_zip({bytes.data<char>(), static_cast<size_t>(bytes.size())});
  const auto member = std::ranges::find_if(members, [&](const ZipMember& candidate) {
    if (!label_file.empty()) return candidate.name == label_file;
    return candidate.name == "metadata.json" ||
           (candidate.name.ends_with(".txt") && candidate.name.find("label") != std::string::npos);
  });
  if (member == members.end()) return metadata;
  const std::string text = member->contents();
  metadata.labels = text.starts_with('{') ? exported_names(text) : parse_labels(text);
  return metadata;
}

Metadata read_onnx_metadata(std::string_view bytes) {
  constexpr auto kBlock = protozero::pbf_wire_type::length_delimited;
  constexpr uint32_t kProperties = 14;
  try {
    for (protozero::pbf_reader model(bytes.data(), bytes.size());
         model.next(kProperties, kBlock);) {
      protozero::pbf_reader key = model.get_message();
      protozero::pbf_reader value = key;
      if (key.next(1, kBlock) && key.get_string() == "names" && value.next(2, kBlock)) {
        return {.labels = parse_label_dictionary(value.get_string())};
      }
    }
  } catch (const protozero::exception&) {
    fail(ErrorKind::kInvalidModel, "it is a truncated or damaged ONNX model");
  }
  return {};
}

}  // namespace

Metadata read_metadata(const Buffer& model) {
  if (tflite::has_magic(model.bytes())) return read_tflite_metadata(model);
  const std::string_view text(model.data<char>(), model.size());
  return onnx::proto::opens_like_model(text) ? read_onnx_metadata(text) : Metadata();
}

Metadata read_labels(const Buffer& file) {
  const std::string_view text(file.data<char>(), file.size());
  if (!tflite::has_magic(file.bytes()) && !onnx::proto::opens_like_model(text)) {
    return {.labels = parse_labels(text)};
  }
  Metadata metadata = read_metadata(file);
  if (metadata.labels.empty()) {
    fail(ErrorKind::kInvalidInput, "the model holds no labels; give a text file of them");
  }
  return metadata;
}

}  // namespace npu::vision
