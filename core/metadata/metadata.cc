#include "metadata/metadata.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "formats/onnx/proto.h"
#include "formats/tflite/file.h"
#include "formats/tflite/importer.h"
#include "metadata/label_text.h"
#include "metadata/schema_generated.h"
#include "metadata/ultralytics.h"
#include "metadata/zip.h"

namespace npu::metadata {
namespace {

using tflite::size_of;

constexpr std::string_view kTflite = "TFLite metadata";
constexpr size_t kLongestProperty = 16 << 20;

void read_normalization(const schema::Tensor& input, Facts& facts) {
  for (int64_t index = 0; index < size_of(input.steps()); ++index) {
    const auto* pair = input.steps()->Get(index)->treatment_as_Normalization();
    if (pair == nullptr) continue;
    for (const auto& [name, list] : {std::pair("mean", pair->mean()), {"std", pair->deviation()}}) {
      require(size_of(list) <= 1024, "its TFLite metadata is damaged");
      if (size_of(list) == 0) continue;
      facts.add(name, write_numbers(std::vector<float>(list->begin(), list->end())), kTflite);
    }
    return;
  }
}

// Adds the normalization, and returns the name of the file of labels, if there is one.
std::string read_description(const ir::Constant& buffer, Facts& facts) {
  flatbuffers::Verifier verifier(buffer.data<uint8_t>(),
                                 std::min<size_t>(buffer.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  require(verifier.VerifyBuffer<schema::Description>(nullptr), "its TFLite metadata is damaged");
  const auto* subgraphs = schema::GetDescription(buffer.data())->subgraphs();
  if (size_of(subgraphs) == 0) return "";
  const schema::Subgraph& subgraph = *subgraphs->Get(0);
  if (size_of(subgraph.inputs()) > 0) read_normalization(*subgraph.inputs()->Get(0), facts);
  for (int64_t output = 0; output < size_of(subgraph.outputs()); ++output) {
    const auto* files = subgraph.outputs()->Get(output)->files();
    for (int64_t index = 0; index < size_of(files); ++index) {
      const schema::File& file = *files->Get(index);
      if (file.kind() == schema::FileKind::AXIS_LABELS ||
          file.kind() == schema::FileKind::VALUE_LABELS) {
        return tflite::to_string(file.name());
      }
    }
  }
  return "";
}

void read_tflite(const Buffer& bytes, Facts& facts) {
  tflite::File file(bytes.bytes());
  std::string label_file;
  const auto* entries = file.model().metadata();
  for (int64_t index = 0; index < size_of(entries); ++index) {
    const auto& entry = tflite::entry(entries, index, "metadata");
    if (entry.name() == nullptr || entry.name()->string_view() != "TFLITE_METADATA") continue;
    if (const auto data = file.buffer(entry.buffer())) label_file = read_description(data, facts);
    break;
  }
  const auto members = appended_zip({bytes.data<char>(), static_cast<size_t>(bytes.size())});
  const auto settings = std::ranges::find_if(members, [](const ZipMember& member) {
    return member.name == "metadata.json" || member.name.ends_with("meta.txt");
  });
  if (settings != members.end()) {
    const auto json = parse_json(settings->contents());
    if (json) read_ultralytics(*json, facts);
    require(json || settings->name == label_file, "its file ", quote(settings->name),
            " is damaged");
  }
  const auto labels = std::ranges::find_if(members, [&](const ZipMember& member) {
    if (!label_file.empty()) return member.name == label_file;
    return member.name.ends_with(".txt") && member.name.find("label") != std::string::npos;
  });
  if (labels == members.end() || facts.get("labels")) return;
  facts.add_labels(parse_labels(labels->contents()), cat(kTflite, " (", labels->name, ")"));
}

void read_onnx(std::string_view bytes, Facts& facts) {
  constexpr auto kBlock = protozero::pbf_wire_type::length_delimited;
  constexpr uint32_t kProperties = 14;
  constexpr std::string_view kTexts[] = {"task",    "stride", "batch",
                                         "end2end", "head",   "description"};
  constexpr std::string_view kLiterals[] = {"names", "imgsz", "kpt_shape", "args"};
  Json settings;
  try {
    for (protozero::pbf_reader model(bytes.data(), bytes.size());
         model.next(kProperties, kBlock);) {
      protozero::pbf_reader key = model.get_message();
      protozero::pbf_reader value = key;
      if (!key.next(1, kBlock) || !value.next(2, kBlock)) continue;
      const std::string name = key.get_string();
      const protozero::data_view text = value.get_view();
      if (settings.find(name) != nullptr || text.size() > kLongestProperty) continue;
      if (std::ranges::count(kTexts, name) > 0) {
        settings.members.push_back({.key = name, .text = text.to_string()});
      } else if (std::ranges::count(kLiterals, name) > 0) {
        settings.members.push_back(parse_json({text.data(), text.size()}).value_or(Json()));
        settings.members.back().key = name;
      }
    }
  } catch (const protozero::exception&) {
    fail(ErrorKind::kInvalidModel, "it is a truncated or damaged ONNX model");
  }
  if (const auto names = onnx::proto::class_names(bytes); !names.empty())
    facts.add_labels({names.begin(), names.end()}, "its classifier");
  read_ultralytics(settings, facts);
  if (settings.find("names") != nullptr && !facts.get("labels")) {
    facts.add("problem", "its property \"names\" is no list of labels", "its metadata");
  }
}

void read_into(const Buffer& model, Facts& facts) {
  if (tflite::has_magic(model.bytes())) return read_tflite(model, facts);
  const std::string_view text(model.data<char>(), model.size());
  if (onnx::proto::opens_like_model(text)) read_onnx(text, facts);
}

}  // namespace

Facts read_metadata(const Buffer& model) {
  Facts facts;
  read_into(model, facts);
  return facts;
}

Facts salvage_metadata(const Buffer& model) {
  Facts facts;
  try {
    read_into(model, facts);
  } catch (const Error& error) {
    facts.add("problem", error.detail(), "its metadata");
  }
  return facts;
}

Facts read_labels(const Buffer& file) {
  const std::string_view text(file.data<char>(), file.size());
  Facts facts;
  if (tflite::has_magic(file.bytes()) || onnx::proto::opens_like_model(text)) {
    read_into(file, facts);
  } else {
    facts.add_labels(parse_labels(text), "the file");
  }
  if (facts.labels().empty()) {
    fail(ErrorKind::kInvalidInput, "the model holds no labels; give a text file of them");
  }
  return facts;
}

}  // namespace npu::metadata
