#pragma once

#include <cstdint>

#include "base/bfloat16.h"

// Between floats and bfloat16s that lie side by side, in the best instruction set that this CPU has.
namespace bivy::cpu {

void convert(const float* from, int64_t count, BFloat16* to);
void convert(const BFloat16* from, int64_t count, float* to);

}  // namespace bivy::cpu
