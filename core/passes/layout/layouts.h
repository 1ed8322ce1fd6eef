#pragma once

#include <map>
#include <unordered_map>

#include "passes/layout/permutation.h"
#include "passes/passes.h"

namespace npu::passes {

// A value that is `stored` transposed by `axes`. The transpose is made only if something needs it.
struct Deferred {
  ValueId stored;
  Permutation axes;
  // It came from a channel-last operator, so the next one probably wants it as it is.
  bool is_image = false;
  ir::Source source;
};

// The transposes that a graph being rewritten has put off.
class Layouts {
 public:
  explicit Layouts(Editor& editor) : editor_(editor) {}

  // Null if the value is stored as it is.
  const Deferred* find(ValueId id) const;
  void defer(ValueId id, Deferred deferred);
  // What gives the value when transposed by `axes`. One of lower rank first gains leading axes.
  ValueId stored_for(ValueId id, const Permutation& axes, const ir::Source& source);
  ValueId plain(ValueId id);

 private:
  Editor& editor_;
  std::unordered_map<ValueId, Deferred> deferred_;
  std::map<std::pair<ValueId, Permutation>, ValueId> made_;
};

// Does the same as the node on stored values, and defers its outputs. False if it cannot.
bool rewrite_on_stored(const ir::Node& node, Editor& editor, Layouts& layouts);
// Does that for kReshape, kSqueeze and kExpandDimensions.
bool reshape_stored(const ir::Node& node, Editor& editor, Layouts& layouts);

}  // namespace npu::passes
