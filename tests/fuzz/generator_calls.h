#pragma once

#include "dice.h"

namespace npu::fuzz {

// A conversation with a small decoder: turns, rewinds and cancels in any order, with wrong
// arguments.
void call_generator(Dice& dice);

}  // namespace npu::fuzz
