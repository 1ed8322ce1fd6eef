#include "passes/passes.h"

namespace npu::passes {

void fuse(ir::Graph&) {}

}  // namespace npu::passes
