#pragma once

#include <optional>

#include "graph.h"

namespace npu::python {

// The outputs of a run on a pooled job, or None if the inputs have to be encoded first.
py::object run_once(const Closable<Graph>& self, py::handle inputs, std::optional<double> timeout,
                    bool quantize);

}  // namespace npu::python
