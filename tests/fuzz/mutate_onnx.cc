// Changes an .onnx file as a tree of fields, so that the mutant is still Protocol Buffers.

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "targets.h"

namespace npu::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;

// clang-format off
enum Kind {
  kLeaf, kModel, kOpset, kFunction, kGraph, kNode, kAttribute, kTensor, kSparse, kDeclared, kType,
  kTensorType, kShape, kDimension
};

// The fields that hold messages, by their parent and their number.
const std::map<std::pair<Kind, uint32_t>, Kind> kMessages = {
    {{kModel, 7}, kGraph}, {{kModel, 8}, kOpset}, {{kModel, 25}, kFunction},
    {{kFunction, 7}, kNode}, {{kFunction, 9}, kOpset}, {{kFunction, 11}, kAttribute},
    {{kGraph, 1}, kNode}, {{kGraph, 5}, kTensor}, {{kGraph, 15}, kSparse},
    {{kGraph, 11}, kDeclared}, {{kGraph, 12}, kDeclared}, {{kNode, 5}, kAttribute},
    {{kAttribute, 5}, kTensor}, {{kAttribute, 6}, kGraph}, {{kAttribute, 22}, kSparse},
    {{kSparse, 1}, kTensor}, {{kSparse, 2}, kTensor}, {{kDeclared, 2}, kType},
    {{kType, 1}, kTensorType}, {{kTensorType, 2}, kShape}, {{kShape, 1}, kDimension}};
// clang-format on

constexpr uint32_t kGraphConstant = 5, kGraphInput = 11, kGraphOutput = 12;
constexpr uint32_t kNodeInput = 1, kNodeOutput = 2, kNodeOp = 4, kNodeAttribute = 5;
constexpr uint32_t kTensorSize = 1, kTensorElement = 2, kTensorName = 8, kTensorRaw = 9;

struct Field {
  uint32_t tag = 0;
  Wire wire = Wire::length_delimited;
  Kind kind = kLeaf;
  int64_t number = 0;
  std::string bytes;
  std::vector<Field> fields;

  // Adds it if it is absent.
  Field& at(uint32_t wanted, Wire as = Wire::length_delimited) {
    for (Field& field : fields) {
      if (field.tag == wanted && field.wire == as) return field;
    }
    return add(wanted, as);
  }
  Field& add(uint32_t wanted, Wire as = Wire::length_delimited) {
    const auto inner = kMessages.find({kind, wanted});
    const bool is_message = inner != kMessages.end() && as == Wire::length_delimited;
    return fields.emplace_back(Field{wanted, as, is_message ? inner->second : kLeaf});
  }
  int64_t& integer(uint32_t wanted) { return at(wanted, Wire::varint).number; }
  std::vector<Field*> all(uint32_t wanted) {
    std::vector<Field*> found;
    for (Field& field : fields) {
      if (field.tag == wanted) found.push_back(&field);
    }
    return found;
  }
  void erase(uint32_t unwanted) {
    std::erase_if(fields, [&](const Field& field) { return field.tag == unwanted; });
  }
  void collect(Kind wanted, std::vector<Field*>& found) {
    if (kind == wanted) found.push_back(this);
    for (Field& field : fields) field.collect(wanted, found);
  }
  std::vector<Field*> find(Kind wanted) {
    std::vector<Field*> found;
    collect(wanted, found);
    return found;
  }
};

void parse_fields(protozero::pbf_reader reader, Field& message) {
  while (reader.next()) {
    Field& field = message.add(reader.tag(), reader.wire_type());
    if (field.wire == Wire::varint) field.number = reader.get_int64();
    if (field.wire == Wire::fixed32) field.number = reader.get_fixed32();
    if (field.wire == Wire::fixed64) field.number = reader.get_sfixed64();
    if (field.kind != kLeaf) {
      parse_fields(reader.get_message(), field);
    } else if (field.wire == Wire::length_delimited) {
      field.bytes = reader.get_string();
    }
  }
}

std::optional<Field> parse(std::string_view file) {
  Field model{.kind = kModel};
  try {
    parse_fields({file.data(), file.size()}, model);
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
  return model.find(kNode).empty() ? std::nullopt : std::optional(std::move(model));
}

std::string serialize(const Field& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message.fields) {
    if (field.wire == Wire::varint) writer.add_int64(field.tag, field.number);
    if (field.wire == Wire::fixed32) writer.add_fixed32(field.tag, field.number);
    if (field.wire == Wire::fixed64) writer.add_sfixed64(field.tag, field.number);
    if (field.wire != Wire::length_delimited) continue;
    writer.add_bytes(field.tag, field.kind == kLeaf ? field.bytes : serialize(field));
  }
  return bytes;
}

size_t element_width(int64_t type) {
  constexpr size_t kWidths[] = {1, 4, 1, 1, 2, 2, 4, 8, 1, 1, 2, 8, 4, 8, 8, 16, 2};
  return static_cast<uint64_t>(type) < std::size(kWidths) ? kWidths[type] : 1;
}

// These three take a stored tensor, or the type of a declared one.
int64_t& type_of(Field& tensor) {
  return tensor.integer(tensor.kind == kTensor ? kTensorElement : 1);
}

std::vector<int64_t> shape_of(Field& tensor) {
  std::vector<int64_t> shape;
  if (tensor.kind == kTensor) {
    for (const Field* size : tensor.all(kTensorSize)) shape.push_back(size->number);
  }
  for (Field* size : tensor.find(kDimension)) {
    shape.push_back(size->all(1).empty() ? -1 : size->integer(1));
  }
  return shape;
}

void set_shape(Field& tensor, const std::vector<int64_t>& shape) {
  if (tensor.kind != kTensor) {
    Field& sizes = tensor.at(2);
    sizes.fields.clear();
    for (const int64_t size : shape) sizes.add(1).integer(1) = size;
    return;
  }
  tensor.erase(kTensorSize);
  for (const int64_t size : shape) tensor.add(kTensorSize, Wire::varint).number = size;
  const int64_t count = storable_elements(shape);
  const size_t width = element_width(type_of(tensor));
  if (count >= 0) stretch(tensor.at(kTensorRaw).bytes, count * width);
}

class OnnxMutation {
 public:
  OnnxMutation(Field& model, Field& donor, Dice& dice)
      : model_(model), donor_(donor), dice_(dice), graph_(model.at(7)) {
    model.collect(kTensor, tensors_);
    model.collect(kTensorType, tensors_);
  }

  // The likelier ones appear more than once.
  void apply() {
    using Self = OnnxMutation;
    if (tensors_.empty()) return add_constant_input();
    const auto change = dice_.one_of({&Self::resize_everywhere,
                                      &Self::resize_everywhere,
                                      &Self::resize_everywhere,
                                      &Self::reshape,
                                      &Self::reshape,
                                      &Self::reshape,
                                      &Self::retype,
                                      &Self::change_contents,
                                      &Self::change_contents,
                                      &Self::change_contents,
                                      &Self::change_attribute,
                                      &Self::change_attribute,
                                      &Self::change_attribute,
                                      &Self::change_attribute,
                                      &Self::borrow_attribute,
                                      &Self::switch_source,
                                      &Self::switch_source,
                                      &Self::dynamic_shape,
                                      &Self::rewire,
                                      &Self::add_constant_input,
                                      &Self::change_operator,
                                      &Self::graft,
                                      &Self::change_any_field});
    (this->*change)();
  }

 private:
  Field& any_node() { return *dice_.pick(model_.find(kNode)); }
  std::string fresh_name() { return "v" + std::to_string(dice_.below(100'000)); }

  void resize_everywhere() {
    Field* chosen = dice_.pick(tensors_);
    const std::vector<int64_t> sizes = shape_of(*chosen);
    if (sizes.empty()) return reshape();
    const int64_t old = dice_.pick(sizes);
    const int64_t size = dice_.dimension();
    for (Field* tensor : tensors_) {
      std::vector<int64_t> shape = shape_of(*tensor);
      if ((old == 1 && tensor != chosen) || std::ranges::count(shape, old) == 0) continue;
      std::replace(shape.begin(), shape.end(), old, size);
      set_shape(*tensor, shape);
    }
  }

  void reshape() {
    Field* chosen = dice_.pick(tensors_);
    const std::vector<int64_t> old = shape_of(*chosen);
    std::vector<int64_t> shape = old;
    dice_.change_list(shape);
    // An empty tensor may be huge along its other axes, and still cost nothing to run.
    if (!shape.empty() && dice_.one_in(6)) dice_.pick(shape) = 0;
    const bool is_everywhere = dice_.one_in(2);
    for (Field* tensor : tensors_) {
      if (tensor == chosen || (is_everywhere && shape_of(*tensor) == old))
        set_shape(*tensor, shape);
    }
  }

  void retype() {
    Field* chosen = dice_.pick(tensors_);
    const int64_t old = type_of(*chosen);
    const int64_t type = dice_.between(1, dice_.one_in(3) ? 26 : 13);
    const bool is_everywhere = !dice_.one_in(3);
    for (Field* tensor : tensors_) {
      if (tensor != chosen && !(is_everywhere && type_of(*tensor) == old)) continue;
      type_of(*tensor) = type;
      if (tensor->kind == kTensor) set_shape(*tensor, shape_of(*tensor));
    }
  }

  void change_contents() {
    const std::vector<Field*> stored = model_.find(kTensor);
    if (stored.empty()) return switch_source();
    Field& tensor = *dice_.pick(stored);
    const int64_t type = type_of(tensor);
    dice_.change_element(tensor.at(kTensorRaw).bytes, element_width(type), type == 1 || type == 11);
  }

  void change_leaf(Field& field) {
    if (field.wire == Wire::length_delimited) return dice_.change_bytes(field.bytes);
    const bool is_real = field.wire != Wire::varint;
    const size_t width = field.wire == Wire::fixed32 ? 4 : 8;
    dice_.change_element({reinterpret_cast<char*>(&field.number), width}, width, is_real);
  }

  void change_attribute() {
    const std::vector<Field*> attributes = model_.find(kAttribute);
    if (attributes.empty()) return reshape();
    Field& attribute = *dice_.pick(attributes);
    std::vector<Field*> values;
    for (const uint32_t tag : {2, 3, 7, 8}) {
      for (Field* value : attribute.all(tag)) values.push_back(value);
    }
    if (values.empty()) return borrow_attribute();
    Field& value = *dice_.pick(values);
    if (!dice_.one_in(6)) return change_leaf(value);
    const auto place = attribute.fields.begin() + (&value - attribute.fields.data());
    dice_.one_in(2) ? attribute.fields.erase(place) : attribute.fields.insert(place, Field(value));
  }

  void borrow_attribute() {
    const std::vector<Field*> offered = donor_.find(kAttribute);
    if (offered.empty()) return;
    Field attribute = *dice_.pick(offered);
    attribute.tag = kNodeAttribute;
    Field& node = any_node();
    node.fields.insert(node.fields.begin(), std::move(attribute));
  }

  // A constant becomes an input, or an input a constant.
  void switch_source() {
    const bool was_stored = dice_.one_in(2);
    const std::vector<Field*> sources = graph_.all(was_stored ? kGraphConstant : kGraphInput);
    if (sources.empty()) return;
    Field& place = *dice_.pick(sources);
    Field old = std::exchange(place, {.tag = was_stored ? kGraphInput : kGraphConstant,
                                      .kind = was_stored ? kDeclared : kTensor});
    place.at(was_stored ? 1 : kTensorName).bytes = old.at(was_stored ? kTensorName : 1).bytes;
    Field& from = was_stored ? old : old.at(2).at(1);
    Field& to = was_stored ? place.at(2).at(1) : place;
    type_of(to) = type_of(from);
    if (!was_stored) to.at(kTensorRaw).bytes = small_number(type_of(from));
    set_shape(to, shape_of(from));
  }

  std::string small_number(int64_t type) {
    std::string bytes(element_width(type), 0);
    bytes[type == 1 ? 3 : 0] = static_cast<char>(type == 1 ? 0x3f : dice_.below(3));
    return bytes;
  }

  void dynamic_shape() {
    Field& tensor = *dice_.pick(tensors_);
    if (tensor.kind == kTensor) return;
    if (dice_.one_in(4)) return tensor.erase(2);
    std::vector<int64_t> shape = shape_of(tensor);
    for (int64_t& size : shape) size = dice_.one_in(2) ? -1 : size;
    set_shape(tensor, shape);
  }

  void connect(Field& node, uint32_t side, const std::string& name) {
    const std::vector<Field*> places = node.all(side);
    (places.empty() || dice_.one_in(3) ? node.add(side) : *dice_.pick(places)).bytes = name;
  }

  void rewire() {
    const std::vector<Field*> names = any_node().all(dice_.one_of({kNodeInput, kNodeOutput}));
    const std::string name = names.empty() || dice_.one_in(4) ? "" : dice_.pick(names)->bytes;
    if (!dice_.one_in(3)) return connect(any_node(), kNodeInput, name);
    const std::string result = dice_.one_in(2) ? name : fresh_name();
    if (result != name) any_node().add(kNodeOutput).bytes = result;
    graph_.add(kGraphOutput).at(1).bytes = result;
  }

  void add_constant_input() {
    const std::string name = fresh_name();
    connect(any_node(), kNodeInput, name);
    Field& tensor = graph_.add(kGraphConstant);
    tensor.at(kTensorName).bytes = name;
    const int64_t type = type_of(tensor) = dice_.one_of({1, 1, 7, 7, 6, 2, 3});
    tensor.at(kTensorRaw).bytes = small_number(type);
    set_shape(tensor, dice_.one_in(2) ? dice_.shape() : std::vector<int64_t>(dice_.below(2), 1));
  }

  void change_operator() {
    if (dice_.one_in(2)) {
      model_.at(8).integer(2) = dice_.between(1, 25);
    } else {
      any_node().at(kNodeOp).bytes = dice_.pick(donor_.find(kNode))->at(kNodeOp).bytes;
    }
  }

  // The donor's graph follows ours, and reads one of our outputs in place of its first input.
  void graft() {
    const std::vector<Field*> outputs = graph_.all(kGraphOutput);
    if (outputs.empty() || model_.find(kNode).size() > 24) return;
    const std::string joint = dice_.pick(outputs)->at(1).bytes;
    const std::string prefix = fresh_name();
    Field other = donor_.at(7);
    const std::string first = other.at(kGraphInput).at(1).bytes;
    const auto rename = [&](Kind kind, uint32_t tag) {
      for (Field* message : other.find(kind)) {
        for (Field* name : message->all(tag)) {
          if (!name->bytes.empty())
            name->bytes = name->bytes == first ? joint : prefix + name->bytes;
        }
      }
    };
    rename(kNode, kNodeInput);
    rename(kNode, kNodeOutput);
    rename(kTensor, kTensorName);
    rename(kDeclared, 1);
    graph_.erase(kGraphOutput);
    for (Field& field : other.fields) {
      if (field.tag != kGraphInput || field.at(1).bytes != joint) graph_.fields.push_back(field);
    }
  }

  void change_any_field() {
    const auto kind = static_cast<Kind>(dice_.between(kFunction, kDeclared));
    const std::vector<Field*> messages = model_.find(kind);
    if (messages.empty()) return;
    std::vector<Field>& fields = dice_.pick(messages)->fields;
    if (fields.empty()) return;
    const auto place = fields.begin() + dice_.between(0, std::ssize(fields) - 1);
    if (place->kind == kLeaf && dice_.one_in(2)) return change_leaf(*place);
    dice_.one_in(3) ? fields.insert(place, Field(*place)) : fields.erase(place);
  }

  Field& model_;
  Field& donor_;
  Dice& dice_;
  Field& graph_;
  std::vector<Field*> tensors_;
};

}  // namespace

bool mutate_onnx(std::string& file, std::string_view donor, Dice& dice) {
  std::optional<Field> model = parse(file);
  if (!model) return false;
  std::optional<Field> other = parse(donor);
  if (!other) other = model;
  OnnxMutation(*model, *other, dice).apply();
  file = serialize(*model);
  return true;
}

}  // namespace npu::fuzz
