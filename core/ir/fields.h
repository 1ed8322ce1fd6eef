#pragma once

// Names every member of an attribute struct, in order, for ir/serialize.h. A list that misses a
// member does not compile. An enum among the members also needs NPU_LAST_ENUMERATOR.
#define NPU_FIELDS(Struct, ...)                                                    \
  template <class Visitor>                                                         \
  void fields(Visitor& visitor, Struct& whole) { /* NOLINT(*-macro-parentheses) */ \
    auto& [__VA_ARGS__] = whole;                                                   \
    visit_fields(visitor, #__VA_ARGS__, __VA_ARGS__);                              \
  }

// Lets a reader refuse a number that is past the end of the enumerator's type.
#define NPU_LAST_ENUMERATOR(last) \
  constexpr auto last_enumerator(decltype(last)) { return last; }
