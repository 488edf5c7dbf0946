#include "train/step/memory_budget.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace bivy::train {
namespace {

constexpr int64_t kMostSpareBytes = int64_t{192} << 20;

}  // namespace

int64_t MemoryBudget::room() const {
  const int64_t spare = std::min(kMostSpareBytes, std::min({limit, granted, usable_memory()}) / 8);
  return free_memory(granted) - set_aside - spare;
}

void MemoryBudget::require(int64_t bytes, std::string_view what) const {
  const int64_t free = free_memory(granted);
  if (bytes <= free) return;
  const int64_t all = std::min({limit, granted, usable_memory()});
  const int64_t needed = all - free + bytes + set_aside + kMostSpareBytes;
  throw Error(
      "out of memory: {} needs {}, and only {} of the worker's {} is free. Give each worker at least --memory {}M, or "
      "use a smaller model or batch.",
      what, size_text(bytes), size_text(free), size_text(all), ((needed >> 20) / 100 + 1) * 100);
}

}  // namespace bivy::train
