#include "formats/tflite/importer.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/printable.h"
#include "formats/tflite/operator_reader.h"
#include "formats/tflite/tensor.h"

namespace npu::tflite {
namespace {

// Null if the file has no signatures.
const schema::Signature* choose_signature(const schema::Model& source, const std::string& wanted,
                                          ir::Model& model) {
  const schema::Signature* chosen = nullptr;
  std::vector<std::string> quoted;
  for (int64_t index = 0; index < size_of(source.signatures()); ++index) {
    const schema::Signature& signature = entry(source.signatures(), index, "signature");
    const std::string& name = model.signatures.emplace_back(printable(to_string(signature.name())));
    quoted.push_back(quote(name));
    if (chosen == nullptr && (wanted.empty() || name == wanted)) {
      chosen = &signature;
      model.signature = name;
    }
  }
  if (chosen == nullptr && !wanted.empty()) {
    fail(ErrorKind::kInvalidArgument, "the model has no signature ", quote(wanted), "; it has ",
         quoted.empty() ? "none" : join(quoted));
  }
  return chosen;
}

void name_tensors(const flatbuffers::Vector<flatbuffers::Offset<schema::NamedTensor>>* names,
                  const std::vector<ir::ValueId>& ports,
                  std::vector<ir::Declaration>& declarations) {
  for (int64_t index = 0; index < size_of(names); ++index) {
    const schema::NamedTensor& named = entry(names, index, "name");
    // Some converters renumbered the tensors and left the signature as it was.
    const bool is_port = std::ranges::count(ports, static_cast<ir::ValueId>(named.tensor())) > 0;
    if (!is_port || named.tensor() >= declarations.size()) continue;
    std::string& alias = declarations[named.tensor()].alias;
    if (alias.empty()) alias = to_string(named.name());
  }
}

std::map<std::string, ir::Constant> read_metadata(File& file) {
  std::map<std::string, ir::Constant> metadata;
  for (int64_t index = 0; index < size_of(file.model().metadata()); ++index) {
    const schema::Metadata& item = entry(file.model().metadata(), index, "metadata");
    // Tools that strip buffers leave such entries, and the model runs without them.
    if (item.buffer() >= size_of(file.model().buffers())) continue;
    std::string name = to_string(item.name());
    file.spend(File::kBytesPerEntry + std::ssize(name));
    if (ir::Constant data = file.buffer(item.buffer())) metadata[std::move(name)] = std::move(data);
  }
  return metadata;
}

}  // namespace

bool has_magic(std::span<const std::byte> bytes) {
  return bytes.size() >= 8 && schema::ModelBufferHasIdentifier(bytes.data());
}

ir::Model import_model(std::span<const std::byte> bytes, const formats::Request& request) {
  File file(bytes, request);
  ir::Model model;
  const schema::Signature* chosen = choose_signature(file.model(), request.signature, model);
  const int64_t subgraph = chosen == nullptr ? 0 : chosen->subgraph();
  Variables variables;
  auto shown = request.is_for_delegate ? std::make_shared<DelegateView>() : nullptr;
  model.graph = SubgraphReader(file, variables, subgraph).read_as_main(shown.get());
  if (shown) shown->metadata = read_metadata(file);
  model.is_tflite = true;
  model.delegate_view = std::move(shown);

  const auto* tensors = entry(file.model().subgraphs(), subgraph, "subgraph").tensors();
  for (int64_t index = 0; index < size_of(tensors); ++index) {
    model.declarations.push_back(read_declaration(entry(tensors, index, "tensor")));
  }
  if (chosen != nullptr) {
    name_tensors(chosen->inputs(), model.graph.inputs, model.declarations);
    name_tensors(chosen->outputs(), model.graph.outputs, model.declarations);
  }
  return model;
}

std::string operator_table() {
  std::string table = "| Operator | Types and limits |\n|---|---|\n";
  for (const OperatorRow& row : all_operators()) {
    table +=
        cat("| `", row.name, "`", row.is_custom ? " (custom)" : "", " | ", row.support, " |\n");
  }
  return table;
}

}  // namespace npu::tflite
