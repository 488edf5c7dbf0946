#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <set>
#include <utility>

#include "cpu/panels.h"
#include "cpu/tile.h"

namespace bivy::testing {

/// Calls `body` with dispatch held to each of the instruction sets that were compiled and that this CPU has.
template <typename Body>
void for_each_instruction_set(const Body& body) {
  // Loops and products are not compiled for the same ones.
  std::set<std::pair<cpu::TileFunction, decltype(cpu::PanelKernels::multiply)>> seen;
  const int64_t supported = hwy::SupportedTargets();
  for (int64_t left = supported; left != 0; left &= left - 1) {
    hwy::DisableTargets(supported & ~left);
    SCOPED_TRACE(hwy::TargetName(left & -left));
    const cpu::TileFunction add = cpu::tile_function(Op::Add, DType::Float32, DType::Float32);
    if (seen.emplace(add, cpu::panel_kernels(cpu::Precision::Float32).multiply).second) body();
  }
  hwy::DisableTargets(0);
  if ((supported & HWY_AVX2) != 0) {
    EXPECT_GE(seen.size(), 3U) << "AVX2, SSE4 and SSE2 must each have kernels";
  }
}

}  // namespace bivy::testing
