#include <algorithm>
#include <utility>

#include "base/file.h"
#include "boundary.h"
#include "formats/nir/file.h"
#include "formats/nir/structure.h"

struct npu_nir {
  npu::nir::Entry root;
};

namespace npu::capi {
namespace {

using NirKind = nir::Entry::Kind;

// Null if there is nothing there.
template <class Entry>
Entry* nir_entry_at(Entry& root, const char* path, int* depth = nullptr) {
  Entry* entry = &root;
  for (std::string_view rest = &NPU_REQUIRED(path); entry != nullptr && !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    if (name.empty()) continue;
    entry = entry->find(name);
    if (depth != nullptr) ++*depth;
  }
  return entry;
}

nir::Entry& nir_group_at(npu_nir* document, const char* group, int* depth = nullptr) {
  nir::Entry* entry = nir_entry_at(NPU_REQUIRED(document).root, &NPU_REQUIRED(group), depth);
  if (entry == nullptr || !entry->is_group()) {
    fail(ErrorKind::kInvalidArgument, "the document has no group ", quote(group));
  }
  return *entry;
}

void put_nir_entry(npu_nir* document, const char* group, const char* name, nir::Entry entry) {
  int depth = 0;
  nir::Entry& holder = nir_group_at(document, group, &depth);
  if (entry.is_group() && depth >= nir::kMostDepth) {
    fail(ErrorKind::kLimit, "groups are nested more than the ", nir::kMostDepth, " deep allowed");
  }
  entry.name = &NPU_REQUIRED(name);
  try {
    holder.put(std::move(entry));
  } catch (const Error& error) {
    fail(error.kind(), "in ", quote(group), ": ", error.detail());
  }
}

std::vector<int64_t> to_nir_shape(const int64_t* shape, int32_t rank) {
  if (rank < 0) fail(ErrorKind::kInvalidArgument, "the rank is ", rank);
  if (rank > nir::kMostRank) {
    fail(ErrorKind::kInvalidArgument, "a NIR file cannot hold a rank of ", rank, ", above ",
         nir::kMostRank);
  }
  check_array(shape, rank, "the shape");
  return {shape, shape + rank};
}

template <class Read>
npu_nir* read_nir(const std::string& origin, Options options, const Read& read) {
  // Low enough that no sum of sizes overflows.
  constexpr int64_t kHighest = int64_t{1} << 40;
  nir::ReadLimits limits;
  limits.bytes = options.take_integer("memory_limit", 1, kHighest).value_or(limits.bytes);
  limits.nodes = options.take_integer("node_limit", 1, kHighest).value_or(limits.nodes);
  options.finish();
  const Buffer file = read();
  try {
    return new npu_nir{nir::read_document(file.bytes(), limits)};
  } catch (const Error& error) {
    throw Error(error.kind(), cat(origin, ": ", error.detail()), error.system_error());
  }
}

}  // namespace
}  // namespace npu::capi

using namespace npu;
using namespace npu::capi;

npu_status npu_nir_create(npu_nir** out_document) {
  return guard([&] {
    npu_nir*& result = NPU_REQUIRED(out_document);
    result = new npu_nir;
  });
}

npu_status npu_nir_read(const char* path, const npu_option* options, size_t option_count,
                        npu_nir** out_document) {
  return guard([&] {
    npu_nir*& result = NPU_REQUIRED(out_document);
    result = read_nir(quote(&NPU_REQUIRED(path)), to_options(options, option_count),
                      [&] { return read_file(path); });
  });
}

npu_status npu_nir_read_memory(const void* data, size_t size, const npu_option* options,
                               size_t option_count, npu_nir** out_document) {
  return guard([&] {
    npu_nir*& result = NPU_REQUIRED(out_document);
    result = read_nir("the file in memory", to_options(options, option_count),
                      memory_source(data, size).read);
  });
}

void npu_nir_release(npu_nir* document) { delete document; }

npu_status npu_nir_get(const npu_nir* document, const char* path, npu_nir_entry* out_entry) {
  return guard([&] {
    npu_nir_entry described{};
    if (const nir::Entry* entry = nir_entry_at(NPU_REQUIRED(document).root, path)) {
      described.kind = static_cast<npu_nir_kind>(entry->kind);
      described.type = static_cast<npu_type>(entry->type);
      described.count =
          entry->is_group() ? entry->members.size() : nir::count_elements(entry->shape);
      described.data = entry->data.data();
      described.size = entry->data.size();
      described.shape = entry->shape.data();
      described.rank = static_cast<int32_t>(entry->shape.size());
    }
    write_struct(described, out_entry, "out_entry");
  });
}

npu_status npu_nir_text(const npu_nir* document, const char* path, size_t index,
                        const char** out_text) {
  return guard([&] {
    const char*& result = NPU_REQUIRED(out_text);
    const nir::Entry* entry = nir_entry_at(NPU_REQUIRED(document).root, path);
    if (entry == nullptr) fail(ErrorKind::kInvalidArgument, "the document has no ", quote(path));
    if (index >= (entry->is_group() ? entry->members.size() : entry->strings.size())) {
      fail(ErrorKind::kInvalidArgument, quote(path), " is ", *entry, " with no text ", index);
    }
    result = (entry->is_group() ? entry->members[index].name : entry->strings[index]).c_str();
  });
}

npu_status npu_nir_set_group(npu_nir* document, const char* group, const char* name) {
  return guard([&] { put_nir_entry(document, group, name, {}); });
}

npu_status npu_nir_set_array(npu_nir* document, const char* group, const char* name,
                             const npu_tensor* array) {
  return guard([&] {
    const npu_tensor given = read_struct(array, "array");
    check_array(given.data, given.size, "the array's data");
    nir::Entry entry{.kind = NirKind::kArray,
                     .type = to_type(given.type),
                     .shape = to_nir_shape(given.shape, given.rank)};
    entry.data.assign(given.data, to_size(given.size));
    put_nir_entry(document, group, name, std::move(entry));
  });
}

npu_status npu_nir_set_strings(npu_nir* document, const char* group, const char* name,
                               const char* const* strings, const int64_t* shape, int32_t rank) {
  return guard([&] {
    nir::Entry entry{.kind = NirKind::kStrings, .shape = to_nir_shape(shape, rank)};
    const int64_t count = nir::count_elements(entry.shape);
    check_list(strings, std::min<uint64_t>(count, SIZE_MAX), "strings");
    entry.strings.reserve(count);
    for (int64_t index = 0; index < count; ++index) {
      entry.strings.emplace_back(&required(strings[index], "a string"));
    }
    put_nir_entry(document, group, name, std::move(entry));
  });
}

npu_status npu_nir_remove(npu_nir* document, const char* group, const char* name) {
  return guard([&] {
    if (nir_group_at(document, group).remove(&NPU_REQUIRED(name))) return;
    fail(ErrorKind::kInvalidArgument, "the group ", quote(group), " has no member ", quote(name));
  });
}

npu_status npu_nir_equal(const npu_nir* a, const npu_nir* b, int32_t* out_equal) {
  return guard([&] {
    int32_t& result = NPU_REQUIRED(out_equal);
    result = NPU_REQUIRED(a).root == NPU_REQUIRED(b).root ? 1 : 0;
  });
}

npu_status npu_nir_write(const npu_nir* document, const char* path, uint32_t flags) {
  return guard([&] {
    check_flags(flags, NPU_NIR_PRESERVE);
    const std::string target = &NPU_REQUIRED(path);
    if ((flags & NPU_NIR_PRESERVE) == 0) nir::validate(NPU_REQUIRED(document).root);
    nir::write_document(NPU_REQUIRED(document).root, target);
  });
}

npu_status npu_nir_build(const npu_nir* document, npu_context* context, const npu_option* options,
                         size_t option_count, npu_graph** out_graph) {
  MessageWriter encoded;
  const npu_status status = guard([&] { nir::encode(NPU_REQUIRED(document).root, encoded); });
  if (status != NPU_OK) return status;
  return npu_graph_load_memory(context, encoded.bytes().data(), encoded.bytes().size(), options,
                               option_count, out_graph);
}
