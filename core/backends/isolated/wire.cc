#include "backends/isolated/wire.h"

namespace npu {

void fields(MessageWriter& message, ir::Shape& shape) {
  message(shape.rank());
  for (const int64_t dimension : shape) message(dimension);
}

void fields(MessageReader& message, ir::Shape& shape) {
  const auto rank = message.read<int>();
  MessageReader::expect(rank <= limits::kRank);
  shape = rank < 0 ? ir::Shape::unranked() : ir::Shape();
  for (int axis = 0; axis < rank; ++axis) shape.push_back(message.read<int64_t>());
  ir::check_size(shape);
}

void fields(MessageWriter& message, ir::Constant& data) {
  message(data != nullptr);
  if (data) message(data->size()).write_bytes(data->data(), data->size());
}

void fields(MessageReader& message, ir::Constant& data) {
  data = nullptr;
  if (!message.read<bool>()) return;
  const auto bytes = message.read_bytes(message.read<int64_t>());
  data = std::make_shared<Buffer>(Buffer::copy_of(bytes.data(), std::ssize(bytes)));
}

}  // namespace npu
