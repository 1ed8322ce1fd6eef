#include "nir.h"

#include "tensor.h"

namespace nif {
namespace {

Term nir_tree_at(ErlNifEnv* env, const npu_nir* document, const std::string& path) {
  npu_nir_entry entry = NPU_INIT(npu_nir_entry);
  check(npu_nir_get(document, path.c_str(), &entry));
  const std::span shape(entry.shape, static_cast<size_t>(entry.rank));
  if (entry.kind == NPU_NIR_ARRAY) {
    return make_tensor(env, copy_to_binary(env, entry.data, entry.size), entry.type, shape);
  }
  std::vector<std::string_view> texts;
  for (size_t index = 0; index < entry.count; ++index) {
    const char* text = nullptr;
    check(npu_nir_text(document, path.c_str(), index, &text));
    texts.emplace_back(text);
  }
  if (entry.kind == NPU_NIR_STRINGS) {
    return {enif_make_tuple3(env, atom(env, "strings").raw, encode(env, shape).raw,
                             encode(env, texts).raw)};
  }
  ERL_NIF_TERM group = enif_make_new_map(env);
  for (const std::string_view name : texts) {
    const Term member = nir_tree_at(env, document, std::string(path).append("/").append(name));
    enif_make_map_put(env, group, encode(env, name).raw, member.raw, &group);
  }
  return {group};
}

Term into_nir_tree(ErlNifEnv* env, npu_nir* owned) {
  return nir_tree_at(env, own<npu_nir_release>(owned).get(), "");
}

std::vector<std::pair<Term, Term>> nir_members(ErlNifEnv* env, Term group) {
  size_t count = 0;
  if (enif_get_map_size(env, group.raw, &count) == 0) throw BadTerm(env, group, "a map");
  std::vector<std::pair<Term, Term>> members(count);
  ErlNifMapIterator iterator;
  enif_map_iterator_create(env, group.raw, &iterator, ERL_NIF_MAP_ITERATOR_FIRST);
  for (auto& [name, value] : members) {
    enif_map_iterator_get_pair(env, &iterator, &name.raw, &value.raw);
    enif_map_iterator_next(env, &iterator);
  }
  enif_map_iterator_destroy(env, &iterator);
  return members;
}

void set_nir_strings(ErlNifEnv* env, npu_nir* document, const std::string& path,
                     const std::string& name, Term value) {
  const auto items = *tuple_items(env, value);
  const auto refuse = [&] { return BadTerm(env, value, "{:strings, shape, as many strings}"); };
  if (items.size() != 3 || !is_atom(env, {items[0]}, "strings")) throw refuse();
  const auto shape = decode<std::vector<int64_t>>(env, {items[1]});
  const auto strings = decode<std::vector<std::string>>(env, {items[2]});
  double count = 1;
  for (const int64_t extent : shape) count *= static_cast<double>(extent);
  if (count != static_cast<double>(strings.size())) throw refuse();
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  check(npu_nir_set_strings(document, path.c_str(), name.c_str(), pointers.data(), shape.data(),
                            static_cast<int32_t>(shape.size())));
}

void add_nir_members(ErlNifEnv* env, npu_nir* document, const std::string& path, Term group) {
  for (const auto& [key, value] : nir_members(env, group)) {
    const auto name = decode<std::string>(env, key);
    if (tuple_items(env, value)) {
      set_nir_strings(env, document, path, name, value);
    } else if (is_atom(env, field(env, value, "__struct__"), "nil")) {
      check(npu_nir_set_group(document, path.c_str(), name.c_str()));
      add_nir_members(env, document, std::string(path).append("/").append(name), value);
    } else {
      const auto tensor = decode<Tensor>(env, value);
      const npu_tensor view = tensor.view(env);
      check(npu_nir_set_array(document, path.c_str(), name.c_str(), &view));
    }
  }
}

auto to_nir_document(ErlNifEnv* env, Term tree) {
  npu_nir* created = nullptr;
  check(npu_nir_create(&created));
  auto document = own<npu_nir_release>(created);
  add_nir_members(env, created, "", tree);
  return document;
}

}  // namespace

Term nir_read(ErlNifEnv* env, const std::string& path, const Options& options) {
  const auto view = options.view();
  npu_nir* document = nullptr;
  check(npu_nir_read(path.c_str(), view.data(), view.size(), &document));
  return into_nir_tree(env, document);
}

Term nir_read_binary(ErlNifEnv* env, Binary file, const Options& options) {
  const auto bytes = file.bytes(env);
  const auto view = options.view();
  npu_nir* document = nullptr;
  check(npu_nir_read_memory(bytes.data(), bytes.size(), view.data(), view.size(), &document));
  return into_nir_tree(env, document);
}

void nir_write(ErlNifEnv* env, Term tree, const std::string& path, bool validate) {
  check(npu_nir_write(to_nir_document(env, tree).get(), path.c_str(),
                      validate ? 0 : NPU_NIR_PRESERVE));
}

bool nir_equal(ErlNifEnv* env, Term a, Term b) {
  int32_t equal = 0;
  check(npu_nir_equal(to_nir_document(env, a).get(), to_nir_document(env, b).get(), &equal));
  return equal != 0;
}

Term nir_build(ErlNifEnv* env, Context* context, Term tree, const Options& options) {
  const auto view = options.view();
  npu_graph* graph = nullptr;
  check(npu_nir_build(to_nir_document(env, tree).get(), context->get().get(), view.data(),
                      view.size(), &graph));
  return Resource::adopt(env, std::make_unique<Graph>(graph));
}

}  // namespace nif
