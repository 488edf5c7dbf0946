#pragma once

#include <cstdint>

#include "base/bfloat16.h"

// Between floats and bfloat16s that lie side by side, in the best instruction set that this CPU has.
namespace bivy::cpu {

/// The room that so many elements take. If they are narrow, their number is even.
constexpr int64_t in_floats(int64_t elements, bool narrow) { return narrow ? elements / 2 : elements; }

void convert(const float* from, int64_t count, BFloat16* to);
void convert(const BFloat16* from, int64_t count, float* to);

}  // namespace bivy::cpu
