#pragma once

#include "ir/op.h"

namespace npu::ir {

// Of each square matrix in the last two axes.
extern const Op kDeterminant;

}  // namespace npu::ir
