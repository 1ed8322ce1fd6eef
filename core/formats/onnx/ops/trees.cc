// Tree ensembles, in the form that lists leaves among the nodes and in the newer one that does not.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "formats/onnx/choice.h"
#include "formats/onnx/classical.h"
#include "formats/onnx/operators.h"
#include "ir/ops/classical.h"

namespace npu::onnx {
namespace {

// In the order of their numbers in TreeEnsemble.
enum class Test { kLessEqual, kLess, kGreaterEqual, kGreater, kEqual, kNotEqual, kMember, kLeaf };

// Trees as a file has them. A child or a root is a branch's index, or the complement of a leaf's.
struct Trees {
  struct Branch {
    int64_t feature;
    Test test;
    // For a test of membership, where its set starts among the members.
    double threshold;
    bool passes_nan;
    int64_t children[2];
  };
  struct Vote {
    int64_t leaf;
    int64_t target;
    double weight;
  };

  Integers roots;
  CountedVector<Branch> branches;
  // Each set ends with a NaN.
  std::vector<double> members;
  int64_t leaves = 0;
  CountedVector<Vote> votes;
};

// Numbers are in an attribute of floats, or in one that holds a tensor of any type.
std::vector<double> read_numbers(NodeReader& reader, const std::string& floats,
                                 const std::string& tensor) {
  if (!reader.has(tensor)) {
    const std::vector<float> reals = reader.get_reals(floats);
    return {reals.begin(), reals.end()};
  }
  const ir::Value& value = reader.value(reader.get_tensor(tensor).id);
  require_support(value.data && ir::is_one_of(value.type, {Type::kF32, Type::kF64, Type::kU8}),
                  "its ", tensor, " are ", value.type);
  return ir::dispatch<float, double, uint8_t>(value.type, [&]<class T>() {
    return std::vector<double>(value.data->data<T>(), value.data->data<T>() + value.elements());
  });
}

std::vector<double> read_either_form(NodeReader& reader, const std::string& name) {
  return read_numbers(reader, name, name + "_as_tensor");
}

Integers column(const NodeReader& reader, const std::string& name, size_t length,
                bool is_optional = false) {
  Integers numbers = reader.get_integers(name);
  if (is_optional && numbers.empty()) numbers.resize(length);
  require(numbers.size() == length, "its ", name, " has ", numbers.size(), " entries, not ",
          length);
  return numbers;
}

// `votes` is "class" or "target".
Trees read_listed_nodes(NodeReader& reader, const std::string& votes) {
  const std::vector<std::string_view> modes = reader.get_texts("nodes_modes");
  const size_t count = modes.size();
  const Integers tree_ids = column(reader, "nodes_treeids", count);
  const Integers node_ids = column(reader, "nodes_nodeids", count);
  const Integers features = column(reader, "nodes_featureids", count);
  const Integers passes_nan = column(reader, "nodes_missing_value_tracks_true", count, true);
  const Integers children[] = {column(reader, "nodes_truenodeids", count),
                               column(reader, "nodes_falsenodeids", count)};
  const std::vector<double> thresholds = read_either_form(reader, "nodes_values");
  require(thresholds.size() == count, "its nodes_values has ", thresholds.size(), " entries, not ",
          count);

  Trees trees;
  using Place = std::pair<std::pair<int64_t, int64_t>, int64_t>;
  CountedVector<Place> places;
  std::set<int64_t> begun;
  for (size_t node = 0; node < count; ++node) {
    using enum Test;
    const Test test = meaning_of<Test>("nodes_modes", modes[node],
                                       {{"LEAF", kLeaf},
                                        {"BRANCH_LEQ", kLessEqual},
                                        {"BRANCH_LT", kLess},
                                        {"BRANCH_GTE", kGreaterEqual},
                                        {"BRANCH_GT", kGreater},
                                        {"BRANCH_EQ", kEqual},
                                        {"BRANCH_NEQ", kNotEqual}});
    places.push_back({{tree_ids[node], node_ids[node]},
                      test == kLeaf ? ~trees.leaves++ : std::ssize(trees.branches)});
    if (begun.insert(tree_ids[node]).second) trees.roots.push_back(places.back().second);
    if (test != kLeaf)
      trees.branches.push_back({features[node], test, thresholds[node], passes_nan[node] != 0});
  }
  CountedVector<Place> sorted = places;
  std::ranges::sort(sorted);
  require(std::ranges::adjacent_find(sorted, {}, &Place::first) == sorted.end(),
          "two of its nodes have one id");
  const auto find = [&](int64_t tree, int64_t node) {
    const auto found = std::ranges::lower_bound(sorted, std::pair(tree, node), {}, &Place::first);
    require(found != sorted.end() && found->first == std::pair(tree, node), "its tree ", tree,
            " has no node ", node);
    return found->second;
  };
  for (size_t node = 0; node < count; ++node) {
    for (int side = 0; side < 2 && places[node].second >= 0; ++side)
      trees.branches[places[node].second].children[side] =
          find(tree_ids[node], children[side][node]);
  }
  const std::vector<double> weights = read_either_form(reader, votes + "_weights");
  const Integers voting_trees = column(reader, votes + "_treeids", weights.size());
  const Integers voting_nodes = column(reader, votes + "_nodeids", weights.size());
  const Integers targets = column(reader, votes + "_ids", weights.size());
  for (size_t vote = 0; vote < weights.size(); ++vote) {
    // Early converters gave weights to branches too, which count for nothing.
    const int64_t place = find(voting_trees[vote], voting_nodes[vote]);
    if (place < 0) trees.votes.push_back({~place, targets[vote], weights[vote]});
  }
  return trees;
}

Trees read_branches_and_leaves(NodeReader& reader) {
  const auto tensor = [&](const char* name) { return read_numbers(reader, "", name); };
  const std::vector<double> modes = tensor("nodes_modes");
  const std::vector<double> thresholds = tensor("nodes_splits");
  const std::vector<double> weights = tensor("leaf_weights");
  const size_t count = modes.size();
  require(thresholds.size() == count, "its nodes_splits has ", thresholds.size(), " entries, not ",
          count);
  const Integers features = column(reader, "nodes_featureids", count);
  const Integers passes_nan = column(reader, "nodes_missing_value_tracks_true", count, true);
  const Integers children[] = {column(reader, "nodes_truenodeids", count),
                               column(reader, "nodes_falsenodeids", count)};
  const Integers are_leaves[] = {column(reader, "nodes_trueleafs", count),
                                 column(reader, "nodes_falseleafs", count)};
  Trees trees{.roots = reader.get_integers("tree_roots"),
              .members = tensor("membership_values"),
              .leaves = std::ssize(weights)};
  for (const int64_t root : trees.roots) require(root >= 0, "a root is node ", root);
  auto set = trees.members.begin();
  for (size_t node = 0; node < count; ++node) {
    require(modes[node] >= 0 && modes[node] <= static_cast<int>(Test::kMember), "a node's mode is ",
            modes[node]);
    Trees::Branch branch{features[node], static_cast<Test>(static_cast<int>(modes[node])),
                         thresholds[node], passes_nan[node] != 0};
    for (const int side : {0, 1}) {
      require(children[side][node] >= 0, "a child is node ", children[side][node]);
      branch.children[side] =
          are_leaves[side][node] != 0 ? ~children[side][node] : children[side][node];
    }
    if (branch.test == Test::kMember) {
      branch.threshold = static_cast<double>(set - trees.members.begin());
      set =
          std::find_if(set, trees.members.end(), [](double member) { return std::isnan(member); });
      require(set != trees.members.end(), "its membership_values are too few");
      ++set;
    }
    trees.branches.push_back(branch);
  }
  const Integers targets = column(reader, "leaf_targetids", weights.size());
  for (int64_t leaf = 0; leaf < trees.leaves; ++leaf)
    trees.votes.push_back({leaf, targets[leaf], weights[leaf]});
  return trees;
}

// Returns the branches that a root leads to, each before its children, and near them.
Integers parents_first(const Trees& trees) {
  enum State : uint8_t { kNew, kOpen, kDone };
  std::vector<State> states(trees.branches.size());
  Integers order;
  Integers stack;
  const auto visit = [&](int64_t child) {
    require(child < 0 ? ~child < trees.leaves : child < std::ssize(states),
            "a branch leads outside its tree");
    if (child < 0 || states[child] == kDone) return;
    require(states[child] == kNew, "a tree has a cycle");
    stack.push_back(child);
  };
  std::ranges::for_each(trees.roots, visit);
  while (!stack.empty()) {
    const int64_t branch = stack.back();
    if (states[branch] == kNew) {
      states[branch] = kOpen;
      std::ranges::for_each(trees.branches[branch].children, visit);
      continue;
    }
    if (std::exchange(states[branch], kDone) == kOpen) order.push_back(branch);
    stack.pop_back();
  }
  std::ranges::reverse(order);
  return order;
}

// A test of membership is a chain of tests of equality, and any other is one range.
std::vector<std::pair<double, double>> passing_ranges(const Trees& trees,
                                                      const Trees::Branch& branch) {
  constexpr double kEnd = std::numeric_limits<double>::infinity();
  constexpr std::pair kNothing(1.0, 0.0);
  const double at = branch.threshold;
  switch (branch.test) {
    case Test::kLessEqual:
      return {{-kEnd, at}};
    case Test::kLess:
      return {at == -kEnd ? kNothing : std::pair(-kEnd, std::nextafter(at, -kEnd))};
    case Test::kGreaterEqual:
      return {{at, kEnd}};
    case Test::kGreater:
      return {at == kEnd ? kNothing : std::pair(std::nextafter(at, kEnd), kEnd)};
    case Test::kMember:
      break;
    default:
      return {{at, at}};
  }
  std::vector<std::pair<double, double>> ranges;
  for (auto member = static_cast<size_t>(at); !std::isnan(trees.members[member]); ++member)
    ranges.emplace_back(trees.members[member], trees.members[member]);
  return ranges.empty() ? std::vector{kNothing} : ranges;
}

template <class T>
Id table(Emitter& emit, const CountedVector<T>& numbers) {
  return emit.constant(ir::make_constant(std::is_same_v<T, double> ? Type::kF64 : Type::kS32,
                                         {std::ssize(numbers)}, numbers.data()));
}

int32_t narrow(int64_t number) {
  require(number >= INT32_MIN && number <= INT32_MAX, "it has the index ", number);
  return static_cast<int32_t>(number);
}

enum class Aggregate { kAverage, kSum, kMin, kMax };

Id forest_scores(NodeReader& reader, Trees trees, int64_t target_count, Aggregate aggregate) {
  const Integers order = parents_first(trees);
  Integers places(trees.branches.size());
  for (int64_t next = 0; const int64_t branch : order)
    places[branch] =
        std::exchange(next, next + std::ssize(passing_ranges(trees, trees.branches[branch])));
  const auto link = [&](int64_t child) { return narrow(child < 0 ? child : places[child]); };
  CountedVector<int32_t> roots;
  CountedVector<int32_t> branches;
  CountedVector<double> ranges;
  for (const int64_t root : trees.roots) roots.push_back(link(root));
  for (const int64_t index : order) {
    const Trees::Branch& branch = trees.branches[index];
    // Inequality is equality with the children swapped, and NaN is unequal to anything.
    const int swaps = branch.test == Test::kNotEqual ? 1 : 0;
    const auto chain = passing_ranges(trees, branch);
    for (int64_t test = 0; test < std::ssize(chain); ++test) {
      const int32_t failing = test + 1 < std::ssize(chain) ? narrow(places[index] + test + 1)
                                                           : link(branch.children[1 - swaps]);
      branches.insert(branches.end(),
                      {narrow(branch.feature), branch.passes_nan && swaps == 0 && test == 0 ? 1 : 0,
                       link(branch.children[swaps]), failing});
      ranges.insert(ranges.end(), {chain[test].first, chain[test].second});
    }
  }

  const bool adds = aggregate <= Aggregate::kSum;
  std::ranges::stable_sort(trees.votes, {}, &Trees::Vote::leaf);
  CountedVector<int32_t> starts(trees.leaves + 1);
  CountedVector<int32_t> targets;
  CountedVector<double> weights;
  for (const Trees::Vote& vote : trees.votes) {
    // Most leaves of a random forest have one class, and zeros for the rest.
    if (adds && vote.weight == 0) continue;
    ++starts[vote.leaf + 1];
    targets.push_back(narrow(vote.target));
    weights.push_back(vote.weight);
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const Id x =
      feature_rows(reader, reader.type(reader.input(0)) == Type::kF64 ? Type::kF64 : Type::kF32);
  const ir::Forest forest{target_count, adds                           ? ir::Combine::kAdd
                                        : aggregate == Aggregate::kMin ? ir::Combine::kMinimum
                                                                       : ir::Combine::kMaximum};
  const Id scores =
      reader.compute(ir::kForest,
                     {x, table(reader, roots), table(reader, branches), table(reader, ranges),
                      table(reader, starts), table(reader, targets), table(reader, weights)},
                     forest);
  return aggregate == Aggregate::kAverage
             ? reader.over(scores, reader.scalar(static_cast<double>(roots.size()), reader.type(x)))
             : scores;
}

Id plus_base(Emitter& emit, Id scores, const std::vector<double>& base) {
  if (base.empty()) return scores;
  require(ir::compatible(emit.known_size(scores, 1), std::ssize(base)) || base.size() == 1,
          "it has ", base.size(), " base_values for scores of ", emit.shape(scores));
  return emit.plus(
      scores,
      emit.cast(emit.constant(ir::make_constant(Type::kF64, {std::ssize(base)}, base.data())),
                emit.type(scores)));
}

void import_tree_regressor(NodeReader& reader) {
  const auto aggregate = read_choice<Aggregate>(reader, "aggregate_function",
                                                {{"SUM", Aggregate::kSum},
                                                 {"AVERAGE", Aggregate::kAverage},
                                                 {"MIN", Aggregate::kMin},
                                                 {"MAX", Aggregate::kMax}});
  const Id scores = forest_scores(reader, read_listed_nodes(reader, "target"),
                                  reader.get_integer("n_targets", 1), aggregate);
  reader.give(
      reader.cast(
          transformed(reader, plus_base(reader, scores, read_either_form(reader, "base_values")),
                      read_post_transform(reader)),
          Type::kF32),
      0, Type::kF32);
}

void import_tree_classifier(NodeReader& reader) {
  const Classes classes(reader, "classlabels_int64s");
  Trees trees = read_listed_nodes(reader, "class");
  std::vector<double> base = read_either_form(reader, "base_values");
  // With two classes, converters store only the second's score, and under either's id.
  const bool is_binary =
      classes.count() == 2 && std::ranges::adjacent_find(trees.votes, std::not_equal_to(),
                                                         &Trees::Vote::target) == trees.votes.end();
  if (!is_binary)
    return classes.give_best(plus_base(
        reader, forest_scores(reader, std::move(trees), classes.count(), Aggregate::kSum), base));
  const PostTransform transform = read_post_transform(reader);
  const bool are_chances =
      (transform == PostTransform::kNone || transform == PostTransform::kProbit) &&
      std::ranges::all_of(trees.votes, [](const Trees::Vote& vote) { return vote.weight >= 0; });
  for (Trees::Vote& vote : trees.votes) vote.target = 0;
  require_support(
      transform != PostTransform::kSoftmax && transform != PostTransform::kSoftmaxOfNonzero,
      "it takes the softmax of two classes of which one has no score, which ONNX leaves undefined");
  require_support(
      base.size() != 2 || base[0] == base[1],
      "its two classes have one score and two base_values, which ONNX leaves undefined");
  if (base.size() == 2) base.pop_back();
  classes.give_binary(
      plus_base(reader, forest_scores(reader, std::move(trees), 1, Aggregate::kSum), base),
      are_chances);
}

void import_tree_ensemble(NodeReader& reader) {
  const int64_t aggregate = reader.get_integer("aggregate_function", 1);
  require(aggregate >= 0 && aggregate <= static_cast<int>(Aggregate::kMax),
          "its aggregate_function is ", aggregate);
  const Id scores =
      forest_scores(reader, read_branches_and_leaves(reader), reader.get_integer("n_targets", 1),
                    static_cast<Aggregate>(aggregate));
  reader.give(transformed(reader, scores, read_post_transform(reader)));
}

}  // namespace

OperatorRows tree_operators() {
  return {
      {"ai.onnx.ml.TreeEnsemble",
       "aggregate_function leaf_targetids leaf_weights membership_values n_targets "
       "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
       "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids "
       "post_transform tree_roots",
       "", import_tree_ensemble},
      {"ai.onnx.ml.TreeEnsembleClassifier",
       "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights "
       "class_weights_as_tensor classlabels_int64s classlabels_strings nodes_falsenodeids "
       "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true "
       "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
       "nodes_values_as_tensor post_transform",
       "", import_tree_classifier},
      {"ai.onnx.ml.TreeEnsembleRegressor",
       "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids "
       "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true "
       "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
       "nodes_values_as_tensor post_transform target_ids target_nodeids target_treeids "
       "target_weights target_weights_as_tensor",
       "", import_tree_regressor},
  };
}

}  // namespace npu::onnx
