#pragma once

#include <string>

#include "backends/noe/api.h"
#include "backends/noe/noe.h"

namespace npu::noe {

Tensor to_tensor(const TensorDescriptor& descriptor);

// Adds the name and the shape that the file at `path` has for it, as far as they are usable.
void look_up_shape(const Api& api, const std::string& path, Side side, uint32_t index,
                   Tensor& tensor);

}  // namespace npu::noe
