#pragma once

#include "support.h"

namespace npu::python {

using Report = Owned<npu_report, npu_report_release>;

// The fields of an npu.Report, with those of each step.
py::dict report_fields(const Report& report);

// The fields of an npu.Cost.
py::dict cost_fields(uint64_t operations, bool complete, double peak_tops, double measured_seconds);

}  // namespace npu::python
