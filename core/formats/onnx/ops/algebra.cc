// Einsum and Det.

#include <algorithm>
#include <string>

#include "formats/onnx/operators.h"
#include "ir/ops/determinant.h"
#include "ir/ops/indexing.h"
#include "ir/ops/linear.h"
#include "ir/ops/reduce.h"
#include "ir/ops/shapes.h"

namespace npu::onnx {
namespace {

// A tensor, with a letter for each axis. The axes of an ellipsis are digits, counted from its end.
struct Term {
  Id id;
  std::string labels;
};

bool has_label(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

std::string labels_where(std::string labels, const auto& is_kept) {
  std::erase_if(labels, [&](char label) { return !is_kept(label); });
  return labels;
}

Integers axes_of(const Term& term, std::string_view labels) {
  Integers axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  return axes;
}

std::string ellipsis_labels(int64_t count) {
  static_assert(limits::kRank <= 10);
  return std::string("9876543210").substr(10 - count);
}

// Checks a subscript's letters, and puts ellipsis(number of letters) in the place of its dots.
std::string spelled_subscript(std::string subscript, const auto& ellipsis) {
  const size_t dots = subscript.find("...");
  if (dots != std::string::npos) subscript.erase(dots, 3);
  for (const char letter : subscript) {
    require((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
            "its equation has ", quote({&letter, 1}), " in a subscript");
  }
  if (dots != std::string::npos) subscript.insert(dots, ellipsis(std::ssize(subscript)));
  return subscript;
}

std::vector<Term> read_terms(const NodeReader& reader, const std::string& subscripts) {
  const size_t count = std::ranges::count(subscripts, ',') + 1;
  require(count == reader.input_count(), "its equation has ", counted(count, "subscript"), " for ",
          counted(reader.input_count(), "input"));
  std::vector<Term> terms;
  for (size_t start = 0; terms.size() < count;) {
    const size_t end = std::min(subscripts.find(',', start), subscripts.size());
    const std::string subscript = subscripts.substr(start, end - start);
    const Id x = reader.input(terms.size());
    require(reader.type(x) == reader.type(reader.input(0)), "its inputs are not of one type");
    const std::string labels = spelled_subscript(subscript, [&](int64_t letters) {
      return ellipsis_labels(std::max<int64_t>(reader.rank(x) - letters, 0));
    });
    require(std::ssize(labels) == reader.rank(x), "the subscript ", quote(subscript),
            " does not fit the shape ", reader.shape(x));
    terms.push_back({x, labels});
    start = end + 1;
  }
  return terms;
}

// `subscript` is what follows the arrow, if there is one.
std::string result_labels(const std::vector<Term>& terms, const std::string* subscript) {
  std::string all;
  for (const Term& term : terms) all += term.labels;
  const std::string ellipsis = labels_where(ellipsis_labels(limits::kRank),
                                            [&](char label) { return has_label(all, label); });
  if (subscript == nullptr) {
    std::string letters = labels_where(all, [&](char label) {
      return !has_label(ellipsis, label) && all.find(label) == all.rfind(label);
    });
    std::ranges::sort(letters);
    return ellipsis + letters;
  }
  std::string labels =
      spelled_subscript(*subscript, [&](int64_t) { return std::string_view(ellipsis); });
  for (const char label : labels) {
    require(has_label(all, label) && labels.find(label) == labels.rfind(label), "the subscript ",
            quote(*subscript), " repeats a letter, or has one that no input has");
  }
  return labels;
}

// Returns the term with its axes in this order, and a size of 1 for each label that it lacks.
Id arranged(NodeReader& reader, const Term& term, const std::string& labels) {
  const Integers order = axes_of(
      term, labels_where(labels, [&](char label) { return has_label(term.labels, label); }));
  const Id x = std::ranges::is_sorted(order) ? term.id : reader.transpose(term.id, order);
  const Integers missing =
      axes_of({x, labels},
              labels_where(labels, [&](char label) { return !has_label(term.labels, label); }));
  return missing.empty() ? x : reader.expand_dimensions(x, missing);
}

// Axes that share a label become their diagonal.
Term without_repeats(NodeReader& reader, Term term) {
  for (int64_t axis = std::ssize(term.labels) - 1; axis > 0; --axis) {
    const auto first = static_cast<int64_t>(term.labels.find(term.labels[axis]));
    if (first == axis) continue;
    const ir::Shape& shape = reader.shape(term.id);
    require(ir::compatible(shape[static_cast<int>(first)], shape[static_cast<int>(axis)]), "axes ",
            first, " and ", axis, " of ", shape, " have one letter and differ in size");
    const Id positions = reader.compute(
        ir::kRange, {reader.integer(0), reader.dimension(term.id, first), reader.integer(1)});
    Integers sizes(term.labels.size(), 1);
    sizes[first] = -1;
    const Id indices = reader.broadcast(reader.reshape(positions, sizes),
                                        reader.shape_of(reader.slice(term.id, axis, 0, 1)));
    term.id = reader.squeeze(
        reader.compute(ir::kGatherElements, {term.id, indices}, ir::AlongAxis{axis}), {axis});
    term.labels.erase(axis, 1);
  }
  return term;
}

Term summed_down_to(NodeReader& reader, const Term& term, std::string_view needed) {
  const std::string summed =
      labels_where(term.labels, [&](char label) { return !has_label(needed, label); });
  if (summed.empty()) return term;
  return {reader.reduce(ReduceFunction::kSum, term.id, axes_of(term, summed), false),
          labels_where(term.labels, [&](char label) { return has_label(needed, label); })};
}

Id sizes_of(NodeReader& reader, const Term& term, std::string_view labels) {
  return reader.gather(reader.shape_of(term.id), reader.integers(axes_of(term, labels)));
}

// The result has the shape [batch..., rows, columns].
Id as_matrices(NodeReader& reader, const Term& term, const std::string& batch,
               const std::string& rows, const std::string& columns) {
  const Id x = arranged(reader, term, batch + rows + columns);
  if (rows.size() == 1 && columns.size() == 1) return x;
  const auto merged = [&](const std::string& labels) {
    return reader.reduce(ReduceFunction::kProduct, sizes_of(reader, term, labels), {0}, true);
  };
  return reader.reshape_to(
      x, reader.concatenate({sizes_of(reader, term, batch), merged(rows), merged(columns)}));
}

// An open size may turn out to be 1, and then stretches to that of the other term.
Id stretched_over(NodeReader& reader, const Term& term, const Term& other, std::string_view depth) {
  Ids sizes;
  bool may_stretch = false;
  for (size_t axis = 0; axis < term.labels.size(); ++axis) {
    const char label = term.labels[axis];
    const bool is_open = has_label(depth, label) &&
                         reader.known_size(term.id, static_cast<int>(axis)) == ir::kDynamic;
    sizes.push_back(is_open ? reader.dimension(other.id, axes_of(other, {&label, 1})[0])
                            : reader.integers({1}));
    may_stretch |= is_open;
  }
  return may_stretch ? reader.compute(ir::kBroadcast, {term.id, reader.concatenate(sizes)},
                                      ir::Broadcast{.is_mutual = true})
                     : term.id;
}

// Each label of either term is in the other, or is needed.
Term contracted(NodeReader& reader, Term a, Term b, std::string_view needed) {
  const auto only_in = [](const Term& term, const Term& other) {
    return labels_where(term.labels, [&](char label) { return !has_label(other.labels, label); });
  };
  const auto shared = [&](bool is_needed) {
    return labels_where(a.labels, [&](char label) {
      return has_label(b.labels, label) && has_label(needed, label) == is_needed;
    });
  };
  const std::string batch = shared(true);
  const std::string depth = shared(false);
  const std::string rows = only_in(a, b);
  const std::string columns = only_in(b, a);
  const std::string labels = batch + rows + columns;
  const bool depth_broadcasts = std::ranges::any_of(depth, [&](char label) {
    const auto is_one = [&](const Term& term) {
      return reader.known_size(term.id, static_cast<int>(term.labels.find(label))) == 1;
    };
    return is_one(a) != is_one(b);
  });
  const Type type = reader.type(a.id);
  if (depth.empty() || depth_broadcasts || (type != Type::kF32 && !ir::is_wide_factor(type))) {
    const std::string all = labels + depth;
    const Id products = reader.times(arranged(reader, a, all), arranged(reader, b, all));
    return summed_down_to(reader, {products, all}, labels);
  }

  a.id = stretched_over(reader, a, b, depth);
  b.id = stretched_over(reader, b, a, depth);
  const bool b_ends_in_depth = b.labels.ends_with(depth);
  const Id product = reader.matmul(as_matrices(reader, a, batch, rows, depth),
                                   b_ends_in_depth ? as_matrices(reader, b, batch, columns, depth)
                                                   : as_matrices(reader, b, batch, depth, columns),
                                   false, b_ends_in_depth);
  if (rows.size() == 1 && columns.size() == 1) return {product, labels};
  const Id sizes = reader.concatenate({reader.slice(reader.shape_of(product), 0, 0, -2),
                                       sizes_of(reader, a, rows), sizes_of(reader, b, columns)});
  return {reader.reshape_to(product, sizes), labels};
}

void import_einsum(NodeReader& reader) {
  std::string equation(reader.get_text("equation"));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string after = arrow == std::string::npos ? "" : equation.substr(arrow + 2);
  std::vector<Term> terms = read_terms(reader, equation.substr(0, arrow));
  const std::string result = result_labels(terms, arrow == std::string::npos ? nullptr : &after);
  for (Term& term : terms) term = without_repeats(reader, term);

  // The labels that the result and the terms after each one have.
  std::vector<std::string> needed(terms.size(), result);
  for (size_t index = terms.size() - 1; index > 0; --index) {
    needed[index - 1] = needed[index] + labels_where(terms[index].labels, [&](char label) {
                          return !has_label(needed[index], label);
                        });
  }
  Term total = summed_down_to(reader, terms[0], needed[0]);
  for (size_t index = 1; index < terms.size(); ++index) {
    const Term next = summed_down_to(reader, terms[index], needed[index] + total.labels);
    total = contracted(reader, total, next, needed[index]);
  }
  reader.give(arranged(reader, total, result));
}

void import_determinant(NodeReader& reader) {
  reader.give(reader.compute(ir::kDeterminant, {reader.input(0)}));
}

}  // namespace

OperatorRows algebra_operators() {
  return {
      {"Det", "", "", import_determinant},
      {"Einsum", "equation", "No integers of 8 or 16 bits", import_einsum},
  };
}

}  // namespace npu::onnx
