#include "passes/layout/layouts.h"

#include <utility>

#include "ir/ops/movement.h"
#include "ir/ops/shapes.h"

namespace npu::passes {

const Deferred* Layouts::find(ValueId id) const {
  const auto found = deferred_.find(id);
  return found == deferred_.end() ? nullptr : &found->second;
}

void Layouts::defer(ValueId id, Deferred deferred) {
  editor_.hold(deferred.stored);
  if (is_identity(deferred.axes)) return editor_.forward(id, deferred.stored, deferred.source);
  if (editor_.is_output(id)) {
    const ValueId axes = editor_.integers(deferred.axes);
    editor_.emit({&ir::kTranspose, {deferred.stored, axes}, {id}, {}, {}, deferred.source});
    made_[{deferred.stored, deferred.axes}] = id;
  }
  deferred_[id] = std::move(deferred);
}

ValueId Layouts::stored_for(ValueId id, const Permutation& axes, const ir::Source& source) {
  const ir::Value like = editor_.value(id);
  const Deferred* deferred = find(id);
  const int rank =
      deferred != nullptr ? static_cast<int>(deferred->axes.size()) : like.shape.rank();
  ValueId stored = id;
  Permutation needed = inverse(axes);
  if (rank < std::ssize(axes)) {
    const ValueId leading = editor_.integers(identity_permutation(axes.size() - rank));
    stored = editor_.compute(ir::kExpandDimensions, {plain(id), leading}, {}, source);
  } else if (deferred != nullptr) {
    stored = deferred->stored;
    needed = compose(deferred->axes, needed);
  }
  if (is_identity(needed)) return stored;
  const auto [made, is_new] = made_.try_emplace({stored, needed});
  if (is_new) {
    made->second = editor_.compute(ir::kTranspose, {stored, editor_.integers(needed)}, {},
                                   deferred != nullptr ? deferred->source : source, like);
    editor_.hold(made->second);
  }
  return made->second;
}

ValueId Layouts::plain(ValueId id) {
  const Deferred* deferred = find(id);
  if (deferred == nullptr) return id;
  return stored_for(id, identity_permutation(deferred->axes.size()), deferred->source);
}

}  // namespace npu::passes
