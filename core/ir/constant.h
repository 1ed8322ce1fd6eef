#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "base/buffer.h"

namespace npu::ir {

// The contents of a constant tensor: a span of bytes, and an owner that keeps them alive. Copies
// and slices share the bytes, so nothing may write to them once they are shared. Like a pointer,
// a constant may be null, and two are equal if they refer to the same bytes.
class Constant {
 public:
  Constant() = default;
  Constant(std::nullptr_t) {}
  Constant(Buffer buffer) : Constant(std::make_shared<Buffer>(std::move(buffer))) {}
  Constant(const std::shared_ptr<Buffer>& buffer)
      : Constant({buffer->data(), static_cast<size_t>(buffer->size())}, buffer, &buffer->budget()) {
  }
  // The bytes are aligned to their elements. If they count against a budget, the owner holds it.
  Constant(std::span<std::byte> bytes, std::shared_ptr<const void> owner,
           const MemoryBudget* budget = nullptr)
      : bytes_(bytes), owner_(std::move(owner)), budget_(budget) {}

  explicit operator bool() const { return bytes_.data() != nullptr; }
  bool operator==(const Constant& other) const {
    return data() == other.data() && size() == other.size();
  }
  const Constant* operator->() const { return this; }

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(bytes_.data());
  }
  int64_t size() const { return std::ssize(bytes_); }
  std::span<const std::byte> bytes() const { return bytes_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  Constant slice(int64_t offset, int64_t size) const {
    return {bytes_.subspan(offset, size), owner_, budget_};
  }

  // Returns the same bytes, which for as long as the result lives also count against the current
  // MemoryBudget.
  Constant counted_here() const {
    if (!*this || (budget_ != nullptr && *budget_ == MemoryBudget::current())) return *this;
    const auto holder = std::make_shared<std::pair<Constant, MemoryCharge>>(*this, size());
    return {bytes_, holder, &holder->second.budget()};
  }

 private:
  std::span<std::byte> bytes_;
  std::shared_ptr<const void> owner_;
  const MemoryBudget* budget_ = nullptr;
};

}  // namespace npu::ir
