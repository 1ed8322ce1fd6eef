#include "formats/tflite/operator_reader.h"
#include "ir/ops/pool.h"
#include "ir/ops/resize.h"

namespace npu::tflite {
namespace {

template <const ir::Op& kOp>
void import_pool(OperatorReader& reader) {
  const auto& options = reader.options<schema::PoolOptions>();
  reader.emit(kOp, ir::Pool{.window = {to_slide(options.padding(), options.row_stride()),
                                       to_slide(options.padding(), options.column_stride())},
                            .rows = options.rows(),
                            .columns = options.columns(),
                            .activation = to_activation(options.activation())});
}

template <const ir::Op& kOp, class Options>
void import_resize(OperatorReader& reader) {
  const auto& options = reader.options<Options>();
  reader.emit(kOp, ir::Resize{options.align_corners(), options.half_pixel_centers()});
}

}  // namespace

OperatorRows image_operators() {
  const char* const types = "f32, u8, s8, s16";
  return {
      {"AVERAGE_POOL_2D", types, import_pool<ir::kAveragePool>},
      {"MAX_POOL_2D", types, import_pool<ir::kMaxPool>},
      {"L2_POOL_2D", "f32", import_pool<ir::kL2Pool>},
      {"RESIZE_BILINEAR", types, import_resize<ir::kResizeBilinear, schema::BilinearOptions>},
      {"RESIZE_NEAREST_NEIGHBOR", "any", import_resize<ir::kResizeNearest, schema::NearestOptions>},
  };
}

}  // namespace npu::tflite
