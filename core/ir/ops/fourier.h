#pragma once

#include "ir/op.h"

namespace npu::ir {

// (input, lengths): the discrete Fourier transform over the last two axes of a real input, which is
// first cut or padded with zeros to the two lengths. It gives c64 [..., rows, columns / 2 + 1].
extern const Op kRealFourier;

}  // namespace npu::ir
