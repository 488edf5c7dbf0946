#pragma once

#include <string_view>

#include "compile/lower.h"

namespace bivy {

/// A scope whose first part begins so is a region, as of torch.utils.checkpoint. The rest of that part tells regions
/// apart.
inline constexpr std::string_view kRecomputedRegion = "checkpoint#";

/// Empty outside any.
std::string_view region_of(const Step& step);

/// Lays out memory as plan_memory does, with less of it for more work: values that would lie unused while the need is
/// greatest are dropped, and their steps run again when they are next needed. That is done within the marked regions
/// and, if the arena would still exceed `most_bytes`, within as few stretches of steps as make it fit. If none do, the
/// plan is the smallest that was found. Results stay the same to the bit, and so do collectives.
Plan plan_memory_within(Lowered lowered, size_t most_bytes);

}  // namespace bivy
