#pragma once

// Declares all that registry.inc names.

#include "ir/ops/attention.h"
#include "ir/ops/classical.h"
#include "ir/ops/compressed.h"
#include "ir/ops/control.h"
#include "ir/ops/convert.h"
#include "ir/ops/detection.h"
#include "ir/ops/determinant.h"
#include "ir/ops/distinct.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/fourier.h"
#include "ir/ops/indexing.h"
#include "ir/ops/linear.h"
#include "ir/ops/lstm.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/pool.h"
#include "ir/ops/quantized.h"
#include "ir/ops/random.h"
#include "ir/ops/recurrent.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/sample.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"
#include "ir/ops/spiking.h"

namespace npu::ir {

struct NoAttributes {};

template <class Visitor>
void fields(Visitor& /*visitor*/, NoAttributes& /*whole*/) {}

}  // namespace npu::ir
