#pragma once

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace bivy::cpu {

/// An optimizer's averages of a gradient that has gone to zero decay into subnormal numbers and stay there, and many
/// x86 processors take a hundred times longer on those.
class FlushSubnormals {
 public:
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
#ifdef __SSE__
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#else
  FlushSubnormals() {}
#endif
};

}  // namespace bivy::cpu
