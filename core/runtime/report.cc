#include "runtime/report.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/limits.h"
#include "base/text.h"

namespace npu::runtime {
namespace {

using Row = std::vector<std::string>;

std::string one_decimal(double number) {
  const int64_t tenths = std::llround(number * 10);
  return cat(tenths / 10, ".", tenths % 10);
}

std::string offsets_text(const std::vector<int64_t>& offsets) {
  Row parts;
  for (const int64_t offset : offsets) parts.push_back(offset < 0 ? "-" : cat(offset));
  return join(parts, ",");
}

std::string align(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column) {
      text += row[column] + std::string(widths[column] + 2 - row[column].size(), ' ');
    }
    text += row.back() + "\n";
  }
  return text;
}

}  // namespace

Report::Report(Schedule schedule) : schedule_(std::move(schedule)) {
  for (const StepRecord& step : schedule_.steps) {
    if (__builtin_add_overflow(macs_, step.macs, &macs_)) macs_ = INT64_MAX;
    seconds_ += step.seconds;
  }

  const bool is_timed = seconds_ > 0;
  std::vector<Row> rows{{"step", "operator", "kind", "kernel", "device", "MACs", "bytes"}};
  const auto finish_row = [&](const Row& timed, const Row& planned, std::string name) {
    const Row& middle = is_timed ? timed : planned;
    rows.back().insert(rows.back().end(), middle.begin(), middle.end());
    rows.back().push_back(std::move(name));
  };
  finish_row({"us", "GOPS"}, {"reads", "writes"}, "output");
  for (const StepRecord& step : schedule_.steps) {
    Row operators{step.source.op};
    operators.insert(operators.end(), step.source.fused.begin(), step.source.fused.end());
    const std::string indent(2 * std::clamp<size_t>(step.depth, 0, limits::kSubgraphNesting), ' ');
    rows.push_back({cat(rows.size() - 1), indent + join(operators, "+"), step.kind(), step.kernel,
                    step.device, cat(step.macs), cat(step.bytes)});
    finish_row({one_decimal(step.seconds * 1e6),
                one_decimal(gops(2 * static_cast<double>(step.macs), step.seconds))},
               {offsets_text(step.input_offsets), offsets_text(step.output_offsets)},
               quote(step.name));
  }

  text_ = cat(align(rows), counted(schedule_.steps.size(), "step"), ", ", macs_, " MACs, ",
              schedule_.arena_bytes, " bytes of arena");
  if (is_timed) {
    text_ += cat(", ", one_decimal(seconds_ * 1e6), " us, ",
                 one_decimal(gops(2 * static_cast<double>(macs_), seconds_)), " GOPS");
  }
  text_ += schedule_.complete ? "\n" : "; the rest of the work depends on the data\n";
}

}  // namespace npu::runtime
