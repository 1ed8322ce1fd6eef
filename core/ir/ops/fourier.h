#pragma once

#include "ir/op.h"

namespace npu::ir {

// (input [..., samples, parts], optional length): the transform along the samples, which are first
// cut or padded with zeros to a length of any size. A real number has one part and a complex one
// two, all f32. The result is complex, except where noted.
struct Fourier {
  bool inverse = false;
  // The spectrum has only the length / 2 + 1 bins that a real signal needs. An inverse is real.
  bool one_sided = false;
  // The transform is over two axes, as in TFLite: forward and one-sided, from a real input [...,
  // rows, samples] to c64 [..., rows, bins]. It needs a length for each axis, both powers of 2.
  bool of_images = false;
};
NPU_FIELDS(Fourier, inverse, one_sided, of_images)
extern const Op kFourier;
// The length of a whole signal, or of a row of an image. It may be dynamic.
int64_t fourier_length(const Operands& operands);

}  // namespace npu::ir
