#include "cpu/strided.h"

#include "cpu/tile.h"

namespace bivy::cpu {
namespace {

template <typename T>
using Lane = std::conditional_t<is_integer(dtype_of<T>()), int64_t, float>;

}  // namespace

const void* load_lanes(DType dtype, const std::byte* data, std::span<const Run> runs, int64_t first, int64_t count,
                       void* spare) {
  if (dtype == lane_type(dtype) && runs.size() == 1 && runs[0].stride == 1) return data + (first * size_of(dtype));
  const void* lanes = spare;
  with_type(dtype, [&]<typename T>(T) {
    auto* out = static_cast<Lane<T>*>(spare);
    const int64_t stride = runs[0].stride;
    for_each_stretch(runs, first, count, [&](int64_t offset, int64_t length) {
      const T* in = reinterpret_cast<const T*>(data) + offset;
      if (std::is_same_v<T, Lane<T>> && stride == 1 && length == count) {
        lanes = in;
      } else if (stride == 0) {
        std::fill_n(out, length, *in);
      } else if (stride == 1) {
        std::copy_n(in, length, out);
      } else {
        for (int64_t i = 0; i < length; ++i) out[i] = in[i * stride];
      }
      out += length;
    });
  });
  return lanes;
}

void store_lanes(DType dtype, std::byte* data, const void* lanes, int64_t count) {
  with_type(dtype,
            [&]<typename T>(T) { std::copy_n(static_cast<const Lane<T>*>(lanes), count, reinterpret_cast<T*>(data)); });
}

}  // namespace bivy::cpu
