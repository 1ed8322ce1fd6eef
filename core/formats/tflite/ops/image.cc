#include "formats/tflite/operator_reader.h"
#include "ir/ops/pool.h"
#include "ir/ops/resize.h"

namespace npu::tflite {
namespace {

template <ir::PoolFunction kFunction>
void import_pool(OperatorReader& reader) {
  const auto& options = reader.options<schema::PoolOptions>();
  reader.emit(ir::kPool,
              ir::Pool{kFunction,
                       {{to_slide(options.padding(), options.row_stride()), options.rows()},
                        {to_slide(options.padding(), options.column_stride()), options.columns()}},
                       to_activation(options.activation())});
}

template <ir::Filter kFilter, class Options>
void import_resize(OperatorReader& reader) {
  const auto& options = reader.options<Options>();
  reader.emit(ir::kResize, ir::Resize::like_tflite(
                               kFilter, {options.align_corners(), options.half_pixel_centers()}));
}

}  // namespace

OperatorRows image_operators() {
  const char* const types = "f32, u8, s8, s16";
  return {
      {"AVERAGE_POOL_2D", types, import_pool<ir::PoolFunction::kAverage>},
      {"MAX_POOL_2D", types, import_pool<ir::PoolFunction::kMax>},
      {"L2_POOL_2D", "f32", import_pool<ir::PoolFunction::kRootMeanSquare>},
      {"RESIZE_BILINEAR", types, import_resize<ir::Filter::kLinear, schema::BilinearOptions>},
      {"RESIZE_NEAREST_NEIGHBOR", "any",
       import_resize<ir::Filter::kNearest, schema::NearestOptions>},
  };
}

}  // namespace npu::tflite
