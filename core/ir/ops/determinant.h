#pragma once

#include "ir/op.h"

namespace npu::ir {

// Gives the determinant of each square matrix in the last two axes.
extern const Op kDeterminant;

}  // namespace npu::ir
