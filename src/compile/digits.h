#pragma once

#include <vector>

#include "compile/lower.h"

// Which values may lose all but bfloat16's digits, where products round their operands to that anyway.
namespace bivy {

/// For each buffer, whether its relative error is already that of a product. That holds for a product's result, for
/// an activation function of anything that follows from one, and for whatever is scaled by such a value. It does not
/// hold for data, nor for a sum such as a residual stream or a cell's state, where a small term may be all that
/// matters.
std::vector<bool> rough_values(const Plan& plan);

/// For each buffer, whether its digits reach a fetch, a variable or a comparison with no sum or product on the way.
/// A maximum's gradient, for one, would be lost if the maximum or its operands were rounded and the other not.
std::vector<bool> values_needed_in_full(const Lowered& lowered);

}  // namespace bivy
