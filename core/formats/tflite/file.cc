#include "formats/tflite/file.h"

#include <algorithm>
#include <utility>

namespace npu::tflite {

File::File(std::span<const std::byte> bytes, formats::Request request)
    : bytes_(bytes), request_(std::move(request)) {
  const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
  // A larger file keeps its weights after the FlatBuffer.
  flatbuffers::Verifier verifier(start,
                                 std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  require(schema::VerifyModelBuffer(verifier), "the TFLite file is truncated or damaged (",
          bytes.size(), " bytes)");
  model_ = schema::GetModel(start);
  require_support(model_->version() == 3, "the file has TFLite schema version ", model_->version(),
                  ", not 3");
  discards_weights_ = request_.may_discard_weights && !have_buffers_in_common();
}

// Converters store equal weights once, and may give them an entry each.
bool File::have_buffers_in_common() const {
  std::vector<std::pair<uint64_t, uint64_t>> spans;
  for (int64_t index = 0; index < size_of(model_->buffers()); ++index) {
    const schema::Buffer& buffer = entry(model_->buffers(), index, "buffer");
    if (size_of(buffer.data()) > 0) {
      spans.emplace_back(std::as_bytes(std::span(buffer.data()->data(), 1)).data() - bytes_.data(),
                         buffer.data()->size());
    } else if (buffer.offset() > 1) {
      spans.emplace_back(buffer.offset(), buffer.size());
    }
  }
  std::ranges::sort(spans);
  return std::ranges::adjacent_find(spans, [](const auto& first, const auto& next) {
           return next.first - first.first < first.second;
         }) != spans.end();
}

void File::verify_table(const void* table) const {
  const auto size = std::min<size_t>(bytes_.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes_.data()), size);
  require(verifier.VerifyTableStart(static_cast<const uint8_t*>(table)), "its options are damaged");
}

std::span<const std::byte> File::payload(const flatbuffers::Vector<uint8_t>* inside,
                                         uint64_t offset, uint64_t size) const {
  if (size_of(inside) > 0) return std::as_bytes(std::span(inside->data(), inside->size()));
  if (offset <= 1) return {};
  require(offset <= bytes_.size() && size <= bytes_.size() - offset,
          "the TFLite file is truncated: it has ", bytes_.size(), " bytes, and refers to ", size,
          " at offset ", offset);
  return bytes_.subspan(offset, size);
}

ir::Constant File::buffer(uint32_t index) {
  if (index == 0) return nullptr;
  ir::Constant& copy = buffers_[index];
  if (!copy) {
    const schema::Buffer& source = entry(model_->buffers(), index, "buffer");
    const auto data = payload(source.data(), source.offset(), source.size());
    if (data.empty()) return nullptr;
    spend(std::ssize(data));
    copy =
        (discards_weights_ ? Buffer::moved_from : Buffer::copy_of)(data.data(), std::ssize(data));
  }
  return copy;
}

void File::spend_on_entries(int64_t bytes) {
  spend(bytes);
  entries_.add(bytes);
}

void File::spend(int64_t bytes) {
  const int64_t allowed = (int64_t{128} << 20) + 64 * std::ssize(bytes_);
  spent_ += bytes;
  if (spent_ > allowed) {
    fail(ErrorKind::kLimit, "the file's ", bytes_.size(), " bytes expand to more than the ",
         allowed, " allowed");
  }
}

}  // namespace npu::tflite
