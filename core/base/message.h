#pragma once

// Values as bytes, between two processes of one build. Numbers, enums, strings and vectors of them
// need nothing more. A struct joins with one function in namespace npu or its own, which serves
// both directions:
//
//   template <class Message>
//   void fields(Message& message, Point& point) { message(point.x, point.y); }

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/buffer.h"
#include "base/error.h"

namespace npu {

template <class T>
concept PlainField = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class T>
concept SequenceField =
    std::is_same_v<T, std::string> || std::is_same_v<T, std::vector<typename T::value_type>>;

class MessageWriter {
 public:
  template <class... Values>
  MessageWriter& operator()(const Values&... values) {
    (write(values), ...);
    return *this;
  }
  void write_bytes(const void* data, size_t size) {
    bytes_.append(static_cast<const char*>(data), size);
  }

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(bytes_)); }
  // Keeps the memory.
  MessageWriter& clear() {
    bytes_.clear();
    return *this;
  }

 private:
  template <class T>
  void write(const T& value) {
    if constexpr (PlainField<T>) {
      write_bytes(&value, sizeof value);
    } else if constexpr (SequenceField<T>) {
      write(value.size());
      if constexpr (PlainField<typename T::value_type>) {
        write_bytes(value.data(), value.size() * sizeof value[0]);
      } else {
        for (const auto& element : value) write(element);
      }
    } else {
      fields(*this, const_cast<T&>(value));
    }
  }

  std::string bytes_;
};

// Borrows the bytes. Foreign code may have damaged them, so reading past their end is an error.
class MessageReader {
 public:
  explicit MessageReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  template <class... Values>
  void operator()(Values&... values) {
    (read_into(values), ...);
  }
  template <class T>
  T read() {
    T value{};
    read_into(value);
    return value;
  }
  std::span<const std::byte> read_bytes(size_t size) {
    expect(size <= rest_.size());
    const auto taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  static void expect(bool holds) {
    if (!holds) fail(ErrorKind::kDevice, "a helper program sent a damaged message");
  }

 private:
  void copy_to(void* to, size_t size) { copy_bytes(to, read_bytes(size).data(), size); }

  template <class T>
  void read_into(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = read<uint8_t>() != 0;
    } else if constexpr (PlainField<T>) {
      copy_to(&value, sizeof value);
    } else if constexpr (SequenceField<T>) {
      const auto count = read<size_t>();
      expect(count <= rest_.size());
      value.resize(count);
      if constexpr (PlainField<typename T::value_type>) {
        copy_to(value.data(), count * sizeof value[0]);
      } else {
        for (auto& element : value) read_into(element);
      }
    } else {
      fields(*this, value);
    }
  }

  std::span<const std::byte> rest_;
};

inline void write_error(MessageWriter& message, const Error& error) {
  message(error.kind(), error.detail(), error.system_error());
}

inline Error read_error(MessageReader& message) {
  const auto kind = message.read<ErrorKind>();
  MessageReader::expect(kind >= ErrorKind::kInvalidArgument && kind <= ErrorKind::kInternal);
  auto detail = message.read<std::string>();
  return {kind, std::move(detail), message.read<int>()};
}

}  // namespace npu
