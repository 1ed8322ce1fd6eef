#pragma once

// The calls that need no handle but a context.

#include "exercise.h"

namespace npu::fuzz {

void call_prepare(Dice& dice);
void call_decoder(Dice& dice);
void call_compute_unit(Dice& dice);
void call_conversion(Dice& dice);

}  // namespace npu::fuzz
