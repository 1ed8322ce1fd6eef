#pragma once

#include <string_view>

#include "dice.h"

namespace npu::fuzz {

// One of the repository's small models: with state, signatures, dynamic shapes or an endless loop.
std::string_view pick_fixture(Dice& dice);

}  // namespace npu::fuzz
