#pragma once

#include <string_view>

#include "dice.h"

namespace npu::fuzz {

// One of the repository's small models: with state, signatures, dynamic shapes or an endless loop.
std::string_view pick_fixture(Dice& dice);
// A small language model, which may need an encoder's output.
std::string_view pick_decoder(Dice& dice);

}  // namespace npu::fuzz
