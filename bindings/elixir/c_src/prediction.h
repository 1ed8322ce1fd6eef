// A vision model's answer, as terms.
#pragma once

#include "term.h"

namespace nif {

// The label may be null.
Map make_class(ErlNifEnv* env, int32_t index, float score, const char* label);

// Releases the handle.
Term take_prediction(ErlNifEnv* env, npu_prediction* handle);

}  // namespace nif
