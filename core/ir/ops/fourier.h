#pragma once

#include "ir/op.h"

namespace npu::ir {

// (input, lengths): the discrete Fourier transform over the last two axes of a real input, which is
// first cut or padded with zeros to the two lengths. It gives c64 [..., rows, columns / 2 + 1].
extern const Op kRealFourier;

// (input [..., samples, parts], optional length): the transform along the samples, which are first
// cut or padded with zeros to a length of any size. A real number has one part and a complex one
// two, all f32. The result is complex, except where noted.
struct Fourier {
  bool inverse = false;
  // The spectrum has only the length / 2 + 1 bins that a real signal needs. An inverse is real.
  bool one_sided = false;
};
extern const Op kFourier;
// Of the whole signal. It may be open.
int64_t fourier_length(const Operands& operands);

}  // namespace npu::ir
