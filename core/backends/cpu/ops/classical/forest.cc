// Decision trees. A walk's branches cannot be predicted, so it has none: several walks go down side
// by side, and every kind of test is one comparison of integers.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/engine/kernel.h"
#include "base/arithmetic.h"
#include "ir/ops/classical.h"

namespace npu::cpu {
namespace {

using ir::Forest;

template <class T>
std::span<const T> table_of(const ir::Operands& operands, Forest::Input input) {
  const ir::Value& table = operands.in[input];
  require_support(table.data != nullptr, "its trees are not constants");
  return {table.data->data<T>(), static_cast<size_t>(table.elements())};
}

template <class Real>
class ForestKernel final : public Kernel {
 public:
  explicit ForestKernel(const ir::Operands& operands) : forest_(operands.attributes<Forest>()) {
    const auto branches = table_of<int32_t>(operands, Forest::kBranches);
    const auto ranges = table_of<double>(operands, Forest::kRanges);
    const auto starts = table_of<int32_t>(operands, Forest::kStarts);
    const auto targets = table_of<int32_t>(operands, Forest::kTargets);
    const auto weights = table_of<double>(operands, Forest::kWeights);
    require(branches.size() % 4 == 0 && ranges.size() * 2 == branches.size() && !starts.empty() &&
                targets.size() == weights.size(),
            "the tables of its trees differ in length");
    const int64_t count = std::ssize(branches) / 4;
    leaves_ = std::ssize(starts) - 1;
    for (int64_t at = 0; at < count; ++at)
      first_leaf_ += needs_nan_node(&branches[4 * at], &ranges[2 * at]) ? 2 : 1;
    require_support((first_leaf_ + leaves_) * int64_t{sizeof(Node)} <= INT32_MAX, "its trees have ",
                    first_leaf_ + leaves_, " nodes");
    nodes_.resize(first_leaf_ + leaves_);

    for (size_t vote = 0; vote < targets.size(); ++vote) {
      require(targets[vote] >= 0 && targets[vote] < forest_.targets, "a leaf has target ",
              targets[vote], " of ", forest_.targets);
      votes_.push_back({targets[vote], static_cast<Real>(weights[vote])});
    }
    int64_t most_votes = 0;
    for (int64_t leaf = 0; leaf < leaves_; ++leaf) {
      require(starts[leaf] >= 0 && starts[leaf] <= starts[leaf + 1] &&
                  starts[leaf + 1] <= std::ssize(votes_),
              "a leaf's votes are outside their table");
      const int32_t self = offset_of(first_leaf_ + leaf);
      nodes_[first_leaf_ + leaf] = {
          static_cast<Key>(starts[leaf]), static_cast<Key>(starts[leaf + 1]), 0, {self, self}};
      most_votes = std::max<int64_t>(most_votes, starts[leaf + 1] - starts[leaf]);
    }
    add_branches(branches, ranges, table_of<int32_t>(operands, Forest::kRoots));
    row_cycles_ += static_cast<double>(std::ssize(roots_) * (4 + most_votes));
  }

  bool has_packed(size_t input) const override { return input != Forest::kFeatures; }
  int64_t packed_bytes() const override {
    return static_cast<int64_t>(nodes_.size() * sizeof(Node) + votes_.size() * sizeof(Vote) +
                                roots_.size() * sizeof(int32_t));
  }

  Step plan(const ir::Operands& operands) const override {
    const int64_t rows = operands.in[0].shape[0];
    const int64_t width = operands.in[0].shape[1];
    if (width < features_)
      fail(ErrorKind::kInvalidInput, "its trees read ", counted(features_, "feature"),
           ", and its input has ", width);
    // A block of rows goes through each tree while that is in cache.
    const int64_t stride = std::max<int64_t>(features_, 1);
    const int64_t block = std::clamp<int64_t>(
        std::min(kBlockKeys / stride, static_cast<int64_t>(kBlockCycles / (row_cycles_ + 1))), 1,
        kBlockRows);
    const auto run = [=, this](StepContext& context) {
      context.parallel(
          ceil_div(rows, block),
          (row_cycles_ + static_cast<double>(stride)) * static_cast<double>(std::min(block, rows)),
          [&](int64_t item, int64_t end, int thread) {
            Key* keys = context.thread_scratch<Key>(thread);
            for (int64_t first = item * block; first < std::min(end * block, rows);
                 first += block) {
              const int64_t count = std::min(block, rows - first);
              for (int64_t row = 0; row < count; ++row) {
                keys[row * stride] = 0;
                write_keys(context.in<Real>(0) + (first + row) * width, keys + row * stride);
              }
              score(keys, stride, count, context.out<Real>() + first * forest_.targets);
            }
          });
    };
    return {.kernel = cat("forest_", operands.in[0].type),
            .thread_scratch_bytes = block * stride * int64_t{sizeof(Key)},
            .run = run};
  }

 private:
  using Key = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  using Signed = std::make_signed_t<Key>;

  // A key passes if key - low <= span, which wraps. A leaf leads to itself, and has the ends of its
  // votes.
  struct Node {
    Key low;
    Key span;
    int32_t feature;
    // In bytes from the first leaf, so those of branches are negative.
    int32_t next[2];
  };
  struct Vote {
    int32_t target;
    Real weight;
  };

  static constexpr int kWalks = 8;
  static constexpr int64_t kBlockRows = 256;
  static constexpr int64_t kBlockKeys = 1 << 14;
  static constexpr double kBlockCycles = 4e6;
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  // Keys are in the order of their numbers. That of NaN is 0, which lies next to both ends.
  template <class Bits>
  static Bits key_of_bits(Bits bits) {
    constexpr Signed kSign = std::numeric_limits<Signed>::min();
    const Bits size = bits & ~kSign;
    const Bits key = (bits < 0 ? -size : size) ^ kSign;
    return size > std::bit_cast<Signed>(std::numeric_limits<Real>::infinity()) ? Bits{} : key;
  }
  static Key key_of(Real value) { return key_of_bits(std::bit_cast<Signed>(value)); }

  // For a single tree this is half of the work.
  void write_keys(const Real* values, Key* keys) const {
    typedef Signed Vector __attribute__((vector_size(16)));
    constexpr int64_t kLanes = sizeof(Vector) / sizeof(Key);
    const int64_t count = features_;
    int64_t at = 0;
    for (; at + kLanes <= count; at += kLanes) {
      Vector bits;
      std::memcpy(&bits, values + at, sizeof bits);
      bits = key_of_bits(bits);
      std::memcpy(keys + at, &bits, sizeof bits);
    }
    for (; at < count; ++at) keys[at] = key_of(values[at]);
  }

  // The key of the nearest number that is not past the bound, on the side that `inward` is on.
  static Key bound_key(double bound, Real inward) {
    constexpr double kLargest = std::numeric_limits<Real>::max();
    Real near = std::abs(bound) > kLargest ? static_cast<Real>(std::copysign(kInfinity, bound))
                                           : static_cast<Real>(bound);
    if (inward > 0 ? near < bound : near > bound) near = std::nextafter(near, inward);
    return key_of(near);
  }

  // A range that reaches neither end cannot take in NaN's key.
  static bool needs_nan_node(const int32_t* branch, const double* range) {
    return branch[1] != 0 && range[0] != -kInfinity && range[1] != kInfinity;
  }

  int32_t offset_of(int64_t node) const {
    return static_cast<int32_t>((node - first_leaf_) * int64_t{sizeof(Node)});
  }

  void add_branches(std::span<const int32_t> branches, std::span<const double> ranges,
                    std::span<const int32_t> roots) {
    const int64_t count = std::ssize(branches) / 4;
    CountedVector<int32_t> depths(count);
    int32_t depth = 0;
    const auto link = [&](int32_t child, int64_t parent) {
      require(child < 0 ? ~child < leaves_ : child > parent && child < count,
              "a branch leads outside its tree");
      if (child >= 0) depth = std::max(depth, depths[child]);
      return offset_of(child < 0 ? first_leaf_ + ~child : child);
    };
    for (int64_t at = count - 1, spare = count; at >= 0; --at) {
      const int32_t* branch = &branches[4 * at];
      require(branch[0] >= 0, "a branch reads feature ", branch[0]);
      features_ = std::max<int64_t>(features_, branch[0] + int64_t{1});
      depth = 0;
      Node node{.feature = branch[0], .next = {link(branch[2], at), link(branch[3], at)}};
      depths[at] = depth + 1;
      const double* range = &ranges[2 * at];
      Key low = bound_key(range[0], INFINITY);
      Key high = bound_key(range[1], -INFINITY);
      // No number has the key 1.
      if (!(range[0] <= range[1]) || low > high) low = high = 1;
      if (needs_nan_node(branch, range)) {
        nodes_[spare] = {0, 0, node.feature, {node.next[0], node.next[1]}};
        node.next[1] = offset_of(spare++);
      } else if (branch[1] != 0) {
        (range[0] == -kInfinity || low == 1 ? low : high) = 0;
      }
      node.low = low;
      node.span = high - low;
      nodes_[at] = node;
    }
    int64_t steps = 0;
    for (const int32_t root : roots) {
      depth = 0;
      roots_.push_back(link(root, -1));
      steps += depth;
    }
    // Else a small model could keep one row busy for hours.
    require_support(steps <= 4 * count, "its trees share their branches");
    row_cycles_ = 2.0 * static_cast<double>(steps);
  }

  void score(const Key* keys, int64_t stride, int64_t rows, Real* out) const {
    const int64_t size = rows * forest_.targets;
    if (forest_.combine == ir::Combine::kAdd) {
      std::fill_n(out, size, 0);
      return walk(keys, stride, rows, out, std::plus<Real>());
    }
    std::fill_n(out, size, NAN);
    const bool takes_most = forest_.combine == ir::Combine::kMaximum;
    walk(keys, stride, rows, out,
         [=](Real a, Real b) { return takes_most ? std::fmax(a, b) : std::fmin(a, b); });
    std::replace_if(
        out, out + size, [](Real value) { return std::isnan(value); }, 0);
  }

  // The walks are taken tree by tree, so those side by side are of one tree unless the rows are
  // few.
  template <class Combine>
  [[gnu::noinline]] void walk(const Key* keys, int64_t stride, int64_t rows, Real* out,
                              Combine combine) const {
    const auto* leaves = reinterpret_cast<const std::byte*>(nodes_.data() + first_leaf_);
    const auto node_at = [leaves](int64_t offset) -> const Node& {
      return *reinterpret_cast<const Node*>(leaves + offset);
    };
    const int32_t* root = roots_.data();
    for (int64_t left = rows * std::ssize(roots_), row = 0; left > 0; left -= kWalks) {
      int64_t at[kWalks];
      const Key* features[kWalks];
      Real* scores[kWalks];
#pragma GCC unroll 8
      for (int lane = 0; lane < kWalks; ++lane) {
        at[lane] = lane < left ? *root : 0;
        features[lane] = keys + row * stride;
        scores[lane] = out + row * forest_.targets;
        const bool is_last = ++row == rows;
        row = is_last ? 0 : row;
        root += is_last && lane < left ? 1 : 0;
      }
      for (int64_t pending = -1; pending < 0;) {
        pending = 0;
#pragma GCC unroll 8
        for (int lane = 0; lane < kWalks; ++lane) {
          const Node& node = node_at(at[lane]);
          pending |= at[lane] = node.next[features[lane][node.feature] - node.low > node.span];
        }
      }
#pragma GCC unroll 8
      for (int lane = 0; lane < kWalks; ++lane) {
        if (lane >= left) break;
        const Node& leaf = node_at(at[lane]);
        for (Key vote = leaf.low; vote < leaf.span; ++vote) {
          Real& score = scores[lane][votes_[vote].target];
          score = combine(score, votes_[vote].weight);
        }
      }
    }
  }

  const Forest forest_;
  CountedVector<Node> nodes_;
  CountedVector<Vote> votes_;
  CountedVector<int32_t> roots_;
  int64_t first_leaf_ = 0;
  int64_t leaves_ = 0;
  int64_t features_ = 0;
  double row_cycles_ = 0;
};

std::unique_ptr<Kernel> make_forest(const ir::Operands& operands, const Target& /*target*/) {
  if (operands.in[0].type == ir::Type::kF32) return std::make_unique<ForestKernel<float>>(operands);
  return std::make_unique<ForestKernel<double>>(operands);
}

}  // namespace

KernelRows forest_kernels() { return {{&ir::kForest, make_forest}}; }

}  // namespace npu::cpu
