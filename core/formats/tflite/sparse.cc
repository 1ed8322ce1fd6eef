#include "formats/tflite/sparse.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace npu::tflite {
namespace {

// The elements are the leaves of a tree, with a level for each axis and for each axis of a block.
struct Level {
  int64_t size;
  int64_t stride;
  bool is_compressed = false;
  // If it is compressed, node n of the level above has the children from indices[segments[n]] up to
  // indices[segments[n + 1]].
  std::vector<int64_t> segments;
  std::vector<int64_t> indices;
};

std::vector<int64_t> read_indices(schema::Indices kind, const void* table) {
  if (table == nullptr) return {};
  switch (kind) {
    case schema::Indices::S32Indices:
      return to_integers(static_cast<const schema::S32Indices*>(table)->values());
    case schema::Indices::U16Indices:
      return to_integers(static_cast<const schema::U16Indices*>(table)->values());
    case schema::Indices::U8Indices:
      return to_integers(static_cast<const schema::U8Indices*>(table)->values());
    default:
      return {};
  }
}

std::vector<Level> lay_out_levels(const schema::Sparsity& sparsity, const ir::Shape& shape) {
  const std::vector<int64_t> order = to_integers(sparsity.traversal_order());
  const std::vector<int64_t> block_axes = to_integers(sparsity.block_axes());
  require(std::ssize(block_axes) <= shape.rank(), "its sparse blocks have ", block_axes.size(),
          " dimensions, and it has ", shape.rank());
  std::vector<int64_t> all(shape.rank() + block_axes.size());
  std::iota(all.begin(), all.end(), 0);
  require(
      std::ranges::is_permutation(order, all) && size_of(sparsity.dimensions()) == std::ssize(all),
      "its sparse layout does not describe each of its ", all.size(), " dimensions once");

  std::vector<Level> by_axis;
  by_axis.reserve(shape.rank() + block_axes.size());
  const ir::Shape strides = shape.strides();
  for (int axis = 0; axis < shape.rank(); ++axis) by_axis.push_back({shape[axis], strides[axis]});
  for (const int64_t axis : block_axes) {
    const int64_t level = std::ranges::find(order, std::ssize(by_axis)) - order.begin();
    const int64_t size = entry(sparsity.dimensions(), level, "dimension").dense_size();
    Level& blocks = by_axis[shape.checked_axis(axis)];
    require(size > 0 && blocks.size % size == 0, "sparse blocks of ", size, " do not fill axis ",
            axis, " of ", shape);
    const Level inside{size, blocks.stride};
    blocks.size /= size;
    blocks.stride *= size;
    by_axis.push_back(inside);
  }
  std::vector<Level> levels;
  levels.reserve(order.size());
  for (const int64_t axis : order) levels.push_back(by_axis[axis]);
  return levels;
}

// Returns how many nodes the level has under its `parents`.
int64_t read_level(const schema::SparseDimension& source, int64_t parents, Level& level) {
  level.is_compressed = source.compressed();
  if (!level.is_compressed) {
    require(source.dense_size() == level.size, "a dimension of its sparse layout has size ",
            source.dense_size(), ", not ", level.size);
    return parents * level.size;
  }
  level.segments = read_indices(source.segments_type(), source.segments());
  level.indices = read_indices(source.indices_type(), source.indices());
  require(std::ssize(level.segments) == parents + 1 && level.segments.front() == 0 &&
              std::ranges::is_sorted(level.segments) &&
              level.segments.back() == std::ssize(level.indices),
          "its sparse segments do not share ", level.indices.size(), " indices among ",
          counted(parents, "row"));
  require(std::ssize(level.indices) <= parents * level.size, "it has ", level.indices.size(),
          " sparse indices for ", counted(parents * level.size, "place"));
  for (const int64_t index : level.indices) {
    require(index >= 0 && index < level.size, "its sparse index ", index,
            " is outside an axis of size ", level.size);
  }
  return std::ssize(level.indices);
}

void place_leaves(std::span<const Level> levels, int64_t node, const std::byte* stored,
                  std::byte* dense, int64_t width) {
  if (levels.empty()) return copy_bytes(dense, stored + node * width, width);
  const Level& level = levels.front();
  const int64_t first = level.is_compressed ? level.segments[node] : node * level.size;
  const int64_t end = level.is_compressed ? level.segments[node + 1] : first + level.size;
  for (int64_t child = first; child < end; ++child) {
    const int64_t index = level.is_compressed ? level.indices[child] : child - first;
    place_leaves(levels.subspan(1), child, stored, dense + index * level.stride * width, width);
  }
}

}  // namespace

ir::Constant expand_sparse(const schema::Sparsity& sparsity, const ir::Value& stored) {
  require_support(ir::bit_width(stored.type) >= 8, "it is sparse ", stored.type);
  std::vector<Level> levels = lay_out_levels(sparsity, stored.shape);
  int64_t nodes = 1;
  for (int64_t index = 0; index < std::ssize(levels); ++index) {
    nodes = read_level(entry(sparsity.dimensions(), index, "dimension"), nodes, levels[index]);
  }
  const int64_t width = ir::byte_width(stored.type);
  const int64_t held = stored.data ? stored.data->size() : 0;
  require(held == nodes * width, "its sparse layout lists ", counted(nodes, "element"), " (",
          nodes * width, " bytes), but it holds ", held, " bytes");
  auto dense = std::make_shared<Buffer>(Buffer::zeros(stored.byte_size()));
  if (nodes > 0) place_leaves(levels, 0, stored.data->data(), dense->data(), width);
  return dense;
}

}  // namespace npu::tflite
