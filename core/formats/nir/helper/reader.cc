#include <sys/time.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/nir/helper/support.h"

namespace npu::nir {
namespace {

// A damaged file can send the library into a loop, which SIGPROF then ends. It counts CPU time,
// which unlike the clock does not run on while a busy machine keeps us waiting.
void allow_time_for(int64_t bytes) {
  constexpr int kBytesPerSecond = 4 << 20;
  itimerval timer{};
  timer.it_value.tv_sec = 1 + bytes / kBytesPerSecond;
  setitimer(ITIMER_PROF, &timer, nullptr);
}

// The same for every link to one object.
std::string address_in(const H5L_info_t& link) {
  return {reinterpret_cast<const char*>(&link.u), sizeof(haddr_t)};
}

void refuse_outside_storage(hid_t creation) {
  require_support(checked(H5Pget_layout(creation)) != H5D_VIRTUAL,
                  "it is a virtual dataset, whose data may lie in other files");
  require_support(checked(H5Pget_external_count(creation)) == 0,
                  "it has external storage, in another file");
}

void require_filters(hid_t creation) {
  const int count = checked(H5Pget_nfilters(creation));
  for (int index = 0; index < count; ++index) {
    char name[64] = {};
    unsigned flags = 0;
    size_t values = 0;
    const H5Z_filter_t filter = checked(
        H5Pget_filter2(creation, index, &flags, &values, nullptr, sizeof name - 1, name, nullptr));
    require_support(H5Zfilter_avail(filter) > 0, "it is compressed with the filter ", quote(name),
                    " (", filter, "), which this HDF5 library lacks; save it with gzip or none");
  }
}

bool has_members(hid_t type, const char* first, const char* second) {
  return H5Tget_nmembers(type) == 2 && H5Tget_member_index(type, first) >= 0 &&
         H5Tget_member_index(type, second) >= 0;
}

ir::Type element_type(hid_t type) {
  using ir::Type;
  const size_t bits = 8 * H5Tget_size(type);
  const auto of_this_width = [&](std::initializer_list<Type> choices) {
    for (const Type choice : choices) {
      if (static_cast<size_t>(ir::bit_width(choice)) == bits) return choice;
    }
    fail(ErrorKind::kUnsupported, "its numbers have ", bits, " bits");
  };
  const H5T_class_t family = checked(H5Tget_class(type));
  if (family == H5T_ENUM) {
    return has_members(type, "FALSE", "TRUE") ? Type::kPred : element_type(Id(H5Tget_super(type)));
  }
  if (family == H5T_INTEGER) {
    return checked(H5Tget_sign(type)) == H5T_SGN_NONE
               ? of_this_width({Type::kU8, Type::kU16, Type::kU32, Type::kU64})
               : of_this_width({Type::kS8, Type::kS16, Type::kS32, Type::kS64});
  }
  if (family == H5T_FLOAT) return of_this_width({Type::kF16, Type::kF32, Type::kF64});
  require_support(family == H5T_COMPOUND && has_members(type, "r", "i"),
                  "its elements are neither numbers nor strings");
  return of_this_width({Type::kC64, Type::kC128});
}

std::vector<int64_t> extents_of(hid_t dataset) {
  const Id space(H5Dget_space(dataset));
  require_support(checked(H5Sget_simple_extent_type(space)) != H5S_NULL, "it has no shape");
  const int rank = checked(H5Sget_simple_extent_ndims(space));
  std::vector<hsize_t> extents(rank);
  std::vector<hsize_t> bounds(rank);
  checked(H5Sget_simple_extent_dims(space, extents.data(), bounds.data()));
  for (int axis = 0; axis < rank; ++axis) {
    require(extents[axis] <= std::min<hsize_t>(bounds[axis], INT64_MAX),
            "it is damaged: an extent of ", extents[axis], " is out of bounds");
  }
  return {extents.begin(), extents.end()};
}

class Reader {
 public:
  Reader(const ReadLimits& limits, int64_t file_bytes) : limits_(limits), file_bytes_(file_bytes) {}

  // Of the entry that was last begun.
  const std::string& path() const { return path_; }

  void read_group(hid_t group, Entry& entry) {
    if (std::ssize(ancestors_) > kMostDepth) {
      fail(ErrorKind::kLimit, "groups are nested more than the ", kMostDepth, " deep allowed");
    }
    if (!ancestors_.empty() && ++nodes_ > limits_.nodes) {
      fail(ErrorKind::kLimit, "the file has more than the ", limits_.nodes,
           " nodes and other groups allowed (node_limit, of the call that reads NIR)");
    }
    const std::string outer = path_;
    for (Link& link : links_of(group)) {
      path_ = cat(outer, "/", link.name);
      allow_time_for(file_bytes_);
      require_support(link.type == H5L_TYPE_HARD, "it is ",
                      link.type == H5L_TYPE_SOFT ? "a soft" : "an external",
                      " link, and those are not followed");
      require(std::find(ancestors_.begin(), ancestors_.end(), link.address) == ancestors_.end(),
              "it links to a group that holds it, which makes a cycle");
      // Else the library would take it for a path, and follow the links along it.
      require(link.name.find('/') == std::string::npos, "it is damaged: its name holds a \"/\"");
      const Id object(H5Oopen(group, link.name.c_str(), H5P_DEFAULT));
      Entry member{.name = std::move(link.name)};
      if (H5Iget_type(object) == H5I_GROUP) {
        ancestors_.push_back(link.address);
        read_group(object, member);
        ancestors_.pop_back();
      } else {
        require_support(H5Iget_type(object) == H5I_DATASET, "it is neither a group nor a dataset");
        read_dataset(object, member);
      }
      entry.put(std::move(member));
    }
  }

 private:
  struct Link {
    std::string name;
    H5L_type_t type;
    std::string address;
  };

  // For the library's callbacks, which must not throw.
  bool take(uint64_t count, uint64_t each) {
    const auto left = static_cast<uint64_t>(limits_.bytes - bytes_);
    is_spent_ |= each != 0 && count > left / each;
    if (!is_spent_) bytes_ += static_cast<int64_t>(count * each);
    return !is_spent_;
  }

  void check_budget() const {
    if (!is_spent_) return;
    fail(ErrorKind::kLimit, "the contents need more than the ", limits_.bytes,
         " bytes allowed (memory_limit, of the call that reads NIR)");
  }

  void charge(uint64_t count, uint64_t each) {
    take(count, each);
    check_budget();
    allow_time_for(file_bytes_ + static_cast<int64_t>(count * each));
  }

  std::vector<Link> links_of(hid_t group) {
    struct Listing {
      Reader& reader;
      std::vector<Link> links;
    } listing{*this, {}};
    const auto add = [](hid_t, const char* name, const H5L_info_t* link, void* data) -> herr_t {
      auto& into = *static_cast<Listing*>(data);
      if (!into.reader.take(1, ReadLimits::kEntryBytes + std::strlen(name))) return -1;
      into.links.push_back({name, link->type, address_in(*link)});
      return 0;
    };
    const herr_t status = H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &listing);
    check_budget();
    checked(status);
    return std::move(listing.links);
  }

  void read_dataset(hid_t dataset, Entry& entry) {
    const Id creation(H5Dget_create_plist(dataset));
    // First, since even asking for a virtual dataset's shape may open other files.
    refuse_outside_storage(creation);
    require_filters(creation);
    entry.shape = extents_of(dataset);
    const int64_t count = count_elements(entry.shape);
    const Id stored(H5Dget_type(dataset));
    if (H5Tget_class(stored) == H5T_STRING) {
      entry.kind = Entry::Kind::kStrings;
      charge(count, sizeof(std::string));
      if (count == 0) return;
      return checked(H5Tis_variable_str(stored)) > 0 ? read_variable(dataset, stored, count, entry)
                                                     : read_fixed(dataset, stored, count, entry);
    }
    entry.kind = Entry::Kind::kArray;
    entry.type = element_type(stored);
    charge(count, ir::byte_width(entry.type));
    // A dataset that was never written leaves the buffer as it is.
    entry.data = Buffer::zeros(count * ir::byte_width(entry.type));
    if (count == 0) return;
    checked(
        H5Dread(dataset, hdf5_type(entry.type), H5S_ALL, H5S_ALL, H5P_DEFAULT, entry.data.data()));
  }

  void read_fixed(hid_t dataset, hid_t stored, int64_t count, Entry& entry) {
    const size_t size = H5Tget_size(stored);
    charge(count, size);
    const Id padded(H5Tcopy(stored));
    checked(H5Tset_strpad(padded, H5T_STR_NULLPAD));
    std::string all(count * size, '\0');
    checked(H5Dread(dataset, padded, H5S_ALL, H5S_ALL, H5P_DEFAULT, all.data()));
    for (int64_t index = 0; index < count; ++index) {
      const char* text = all.data() + index * size;
      entry.strings.emplace_back(text, strnlen(text, size));
    }
  }

  void read_variable(hid_t dataset, hid_t stored, int64_t count, Entry& entry) {
    const auto allocate = [](size_t size, void* reader) {
      return static_cast<Reader*>(reader)->take(1, size) ? std::malloc(size) : nullptr;
    };
    const Id transfer(H5Pcreate(H5P_DATASET_XFER));
    checked(H5Pset_vlen_mem_manager(
        transfer, allocate, this, [](void* memory, void*) { std::free(memory); }, nullptr));
    // The library clears a buffer of this size for each read, and its default is a megabyte.
    checked(H5Pset_buffer(transfer, 16 << 10, nullptr, nullptr));
    const Id type = variable_string_type(checked(H5Tget_cset(stored)));
    std::vector<char*> strings(count);
    const herr_t status = H5Dread(dataset, type, H5S_ALL, H5S_ALL, transfer, strings.data());
    check_budget();
    checked(status);
    for (char* text : strings) {
      entry.strings.emplace_back(text != nullptr ? text : "");
      std::free(text);
    }
  }

  const ReadLimits limits_;
  const int64_t file_bytes_;
  int64_t bytes_ = 0;
  int64_t nodes_ = 0;
  bool is_spent_ = false;
  std::string path_;
  std::vector<std::string> ancestors_;
};

}  // namespace

Entry read_hdf5(std::span<const std::byte> file, const ReadLimits& limits) {
  allow_time_for(std::ssize(file));
  const Id access = in_memory_access();
  checked(H5Pset_file_image(access, const_cast<std::byte*>(file.data()), file.size()));
  const Id opened(H5Fopen(kNoPath, H5F_ACC_RDONLY, access));
  Reader reader(limits, std::ssize(file));
  Entry root;
  try {
    reader.read_group(opened, root);
  } catch (const Error& error) {
    const bool is_the_files = error.kind() == ErrorKind::kInvalidArgument;
    fail(is_the_files ? ErrorKind::kInvalidModel : error.kind(), "at ",
         quote(reader.path().empty() ? "/" : reader.path()), ": ", error.detail());
  }
  allow_time_for(std::ssize(file) + limits.bytes);
  return root;
}

}  // namespace npu::nir
