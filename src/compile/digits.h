#pragma once

#include <vector>

#include "compile/lower.h"

// Which values can spare the digits that bfloat16 lacks, where products round their operands to it. Each function
// gives a flag for each of a plan's buffers.
namespace bivy {

/// Those whose relative error is already a product's: its result, and whatever is scaled by that or chosen from it.
/// A sum is not among them, since a small term may be all that matters. Nor is a sigmoid, whose distance from 1 may be.
std::vector<bool> has_product_error(const Plan& plan);

/// Those whose digits reach a fetch, a variable or a comparison with no sum or product on the way. A maximum's
/// gradient, for one, would be lost if the maximum were rounded and its operands not.
std::vector<bool> is_needed_in_full(const Lowered& lowered);

/// Those that reach a variable after the last collective on their way. Every worker computes them for itself, from a
/// plan that may differ from the others', and must get the same bits.
std::vector<bool> is_replicated(const Lowered& lowered);

/// The value of a constant of one element.
std::optional<double> scalar_constant(const Plan& plan, const View& view);

}  // namespace bivy
