// A NIR document, from the form in which npu-hdf5 sends it through to a run.

#include <algorithm>
#include <optional>

#include "exercise.h"
#include "formats/nir/document.h"
#include "helpers_in_process.h"
#include "targets.h"

namespace npu::fuzz {
namespace {

using nir::Entry;

constexpr std::string_view kHdf5Signature = "\x89HDF\r\n\x1a\n";

struct Member {
  Entry* group;
  Entry* entry;
};

void collect_members(Entry& group, std::vector<Member>& members) {
  for (Entry& entry : group.members) {
    members.push_back({&group, &entry});
    collect_members(entry, members);
  }
}

std::optional<Entry> decode_or_not(std::string_view bytes) {
  try {
    Entry root = nir::decode(std::as_bytes(std::span(bytes)));
    if (!root.members.empty()) return root;
  } catch (const Error&) {
  }
  return std::nullopt;
}

void refit_entry(Entry& entry) {
  const int64_t count = storable_elements(entry.shape);
  if (count < 0) return;
  if (entry.kind == Entry::Kind::kStrings) {
    return entry.strings.resize(count, entry.strings.empty() ? "" : std::string(entry.strings[0]));
  }
  std::string bytes(entry.data.data<char>(), entry.data.size());
  stretch(bytes, count * ir::byte_width(entry.type));
  entry.data.assign(bytes.data(), std::ssize(bytes));
}

// Shapes are also stored as arrays of integers.
void resize_entries(const std::vector<Member>& members, int64_t old, int64_t size) {
  for (const Member& member : members) {
    Entry& entry = *member.entry;
    if (entry.kind != Entry::Kind::kArray) continue;
    std::replace(entry.shape.begin(), entry.shape.end(), old, size);
    refit_entry(entry);
    if (entry.type != ir::Type::kS64) continue;
    auto* first = entry.data.data<int64_t>();
    std::replace(first, first + entry.data.size() / 8, old, size);
  }
}

void change_array(Entry& entry, const std::vector<Member>& members, Dice& dice) {
  if (dice.one_in(2)) {
    return dice.change_element({entry.data.data<char>(), static_cast<size_t>(entry.data.size())},
                               ir::byte_width(entry.type), ir::is_float(entry.type));
  }
  if (!entry.shape.empty() && dice.one_in(2)) {
    return resize_entries(members, dice.pick(entry.shape), dice.dimension());
  }
  if (dice.one_in(3)) {
    entry.type = static_cast<ir::Type>(dice.between(1, 21));
  } else if (dice.one_in(2)) {
    entry.shape.clear();
  } else {
    dice.change_list(entry.shape);
  }
  refit_entry(entry);
}

// These are a node's type, or the two ends of each edge.
void change_strings(Entry& entry, const std::vector<Member>& members, Dice& dice) {
  if (entry.shape.size() == 2 && dice.one_in(2)) {
    entry.shape[0] += dice.one_in(3) ? -1 : 1;
    refit_entry(entry);
  }
  if (entry.strings.empty()) return;
  if (entry.name == "type") {
    entry.strings[0] =
        dice.one_of({"Input", "Output", "Linear", "Affine", "Scale", "Conv1d", "Conv2d",
                     "SumPool2d", "AvgPool2d", "Flatten", "Delay", "Threshold", "I", "IF", "LI",
                     "LIF", "CubaLI", "CubaLIF", "NIRGraph"});
    return;
  }
  std::string& name = dice.one_in(2) ? entry.strings.back() : dice.pick(entry.strings);
  name = std::string(dice.pick(entry.strings));
  if (dice.one_in(4)) name += "." + dice.pick(members).entry->name;
}

// A node or a field of the donor takes the place of one of ours.
void transplant(Entry& place, Entry& donor, Dice& dice) {
  std::vector<Member> offered;
  collect_members(donor, offered);
  std::erase_if(offered, [&](const Member& member) {
    return place.is_group() ? member.entry->find("type") == nullptr
                            : member.entry->name != place.name;
  });
  if (offered.empty()) return;
  const std::string name = place.name;
  place = std::move(*dice.pick(offered).entry);
  place.name = name;
}

// Records inner nodes, and at times feeds one of them back to an input.
void add_names(std::string_view document, OptionList& options, Dice& dice) {
  const std::optional<Entry> root = decode_or_not(document);
  const Entry* graph = root ? root->find("node") : nullptr;
  const Entry* nodes = graph != nullptr ? graph->find("nodes") : nullptr;
  if (nodes == nullptr || nodes->members.empty()) return;
  const std::string& name = dice.pick(nodes->members).name;
  options.add("outputs", name);
  if (dice.one_in(2)) options.add("outputs", dice.pick(nodes->members).name + ":v");
  const Entry* input = nodes->find("input");
  const Entry* shape = input != nullptr ? input->find("shape") : nullptr;
  if (shape == nullptr || shape->type != ir::Type::kS64 || !dice.one_in(2)) return;
  std::string sizes = "input=2,1";
  for (const int64_t size : std::span(shape->data.data<int64_t>(), shape->data.size() / 8)) {
    sizes += cat(",", size);
  }
  options.add("shapes", sizes);
  if (dice.one_in(2)) options.add("state", "input=" + name);
}

OptionList nir_options(std::string_view document, Dice& dice) {
  OptionList options = load_options();
  if (dice.one_in(3)) add_names(document, options, dice);
  options.add("reset", dice.one_of({"value", "subtract", "snntorch", "snntorch_immediate"}));
  if (dice.one_in(8)) options.add("dt", cat(dice.real()));
  return options;
}

// Takes what a host does with a reply of the helper's, up to where it would ask the helper to save.
void read_and_validate() {
  npu_nir* document = nullptr;
  if (!succeeded(npu_nir_read_memory(kHdf5Signature.data(), kHdf5Signature.size(), nullptr, 0,
                                     &document))) {
    return;
  }
  succeeded(npu_nir_write(document, "", 0));
  npu_nir_release(document);
}

}  // namespace

void run_nir(std::string_view document) {
  Dice dice = Dice::hashed_from(document);
  if (!dice.one_in(4)) return load_and_exercise(document, nir_options(document, dice), dice);
  // An empty first message says that the result follows. Any other is an error.
  const HelperScript script{.hdf5_replies = {dice.one_in(16) ? document : "", document}};
  const HelpersInProcess helpers(script);
  read_and_validate();
  load_and_exercise(kHdf5Signature, nir_options(document, dice), dice);
}

bool mutate_nir(std::string& document, std::string_view donor, Dice& dice) {
  std::optional<Entry> root = decode_or_not(document);
  if (!root) return false;
  std::vector<Member> members;
  collect_members(*root, members);
  const auto [group, entry] = dice.pick(members);
  if (dice.one_in(16)) {
    group->remove(std::string(entry->name));
  } else if (entry->is_group() || dice.one_in(8)) {
    if (std::optional<Entry> other = decode_or_not(donor)) transplant(*entry, *other, dice);
  } else if (entry->kind == Entry::Kind::kArray) {
    change_array(*entry, members, dice);
  } else {
    change_strings(*entry, members, dice);
  }
  MessageWriter message;
  nir::encode(*root, message);
  document.assign(reinterpret_cast<const char*>(message.bytes().data()), message.bytes().size());
  return true;
}

}  // namespace npu::fuzz
