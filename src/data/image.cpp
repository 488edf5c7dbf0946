#include "data/image.h"

#include <png.h>
#include <turbojpeg.h>

#include <array>
#include <cmath>
#include <numeric>

#include "base/text.h"

namespace bivy::data {
namespace {

constexpr int64_t kMostPixels = 50'000'000;
constexpr int64_t kRgba = 4;

struct Bitmap {
  Bitmap(int64_t rows, int64_t columns) : height(rows), width(columns) {
    if (height < 1 || width < 1 || height > kMostPixels / width) {
      throw InputError("the image is {} by {}, and the limit is {} pixels. Scale it down.", width, height,
                       with_commas(kMostPixels));
    }
    rgba.resize(height * width * kRgba);
  }

  int64_t height;
  int64_t width;
  std::vector<uint8_t> rgba;
};

[[noreturn]] void refuse(std::string_view cause) {
  throw InputError("the image is cut short or damaged ({}). Replace or remove it.", quote(cause));
}

Bitmap read_png(std::string_view bytes) {
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_image*)> however_it_ends(&image, png_image_free);
  if (png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()) == 0) refuse(image.message);
  Bitmap bitmap(image.height, image.width);
  image.format = PNG_FORMAT_RGBA;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  if (png_image_finish_read(&image, nullptr, bitmap.rgba.data(), 0, nullptr) == 0) refuse(image.message);
  return bitmap;
}

Bitmap read_jpeg(std::string_view bytes) {
  const std::unique_ptr<void, void (*)(void*)> decoder(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  const auto* start = reinterpret_cast<const unsigned char*>(bytes.data());
  tj3Set(decoder.get(), TJPARAM_STOPONWARNING, 1);
  tj3Set(decoder.get(), TJPARAM_SCANLIMIT, 500);
  if (tj3DecompressHeader(decoder.get(), start, bytes.size()) != 0) refuse(tj3GetErrorStr(decoder.get()));
  Bitmap bitmap(tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT), tj3Get(decoder.get(), TJPARAM_JPEGWIDTH));
  if (tj3Decompress8(decoder.get(), start, bytes.size(), bitmap.rgba.data(), 0, TJPF_RGBA) != 0)
    refuse(tj3GetErrorStr(decoder.get()));
  return bitmap;
}

/// The pixels that make one of the result's, along an axis.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

/// A triangle filter, widened when shrinking so that every pixel counts. `step` is in the source's pixels.
std::vector<Taps> taps_along(int64_t from, int64_t to, double step) {
  const double reach = std::max(step, 1.0);
  std::vector<Taps> all(to);
  for (int64_t i = 0; i < to; ++i) {
    const double centre =
        (static_cast<double>(from - 1) / 2) + (step * (static_cast<double>(i) - (static_cast<double>(to - 1) / 2)));
    auto& [first, weights] = all[i];
    first = std::max<int64_t>(std::llround(std::floor(centre - reach)) + 1, 0);
    for (int64_t at = first; at < from && static_cast<double>(at) < centre + reach; ++at) {
      weights.push_back(static_cast<float>(1 - (std::abs(static_cast<double>(at) - centre) / reach)));
    }
    const float total = std::accumulate(weights.begin(), weights.end(), 0.0F);
    for (float& weight : weights) weight /= total;
  }
  return all;
}

}  // namespace

bool is_image(std::string_view bytes) { return bytes.starts_with("\x89PNG\r\n") || bytes.starts_with("\xFF\xD8\xFF"); }

std::optional<ImageShape> ImageShape::of(std::span<const int64_t> row_shape) {
  const auto counts_channels = [](int64_t length) { return length == 1 || length == 3; };
  if (row_shape.size() == 2) return ImageShape{1, row_shape[0], row_shape[1]};
  if (row_shape.size() != 3) return std::nullopt;
  if (counts_channels(row_shape[0])) return ImageShape{row_shape[0], row_shape[1], row_shape[2]};
  if (counts_channels(row_shape[2]))
    return ImageShape{row_shape[2], row_shape[0], row_shape[1], /*channels_last=*/true};
  return std::nullopt;
}

void decode_image(std::string_view bytes, const ImageShape& shape, std::span<float> pixels) {
  if (!is_image(bytes)) throw InputError("it is not a JPEG or PNG image. Convert or remove it.");
  const Bitmap bitmap = bytes.starts_with('\xFF') ? read_jpeg(bytes) : read_png(bytes);
  const double step = std::min(static_cast<double>(bitmap.height) / static_cast<double>(shape.height),
                               static_cast<double>(bitmap.width) / static_cast<double>(shape.width));
  const std::vector<Taps> across = taps_along(bitmap.width, shape.width, step);
  std::vector<float> line(bitmap.width * kRgba);
  for (int64_t y = 0; const auto& [top, of_rows] : taps_along(bitmap.height, shape.height, step)) {
    std::ranges::fill(line, 0);
    for (const uint8_t* source = &bitmap.rgba[top * line.size()]; const float weight : of_rows) {
      for (float& value : line) value += weight * static_cast<float>(*source++);
    }
    for (int64_t x = 0; x < shape.width; ++x) {
      std::array<float, 3> rgb = {};
      for (int64_t at = across[x].first; const float weight : across[x].weights) {
        for (size_t channel = 0; channel < rgb.size(); ++channel)
          rgb.at(channel) += weight * line[(at * kRgba) + channel];
        ++at;
      }
      if (shape.channels == 1) rgb[0] += (0.587F * (rgb[1] - rgb[0])) + (0.114F * (rgb[2] - rgb[0]));
      for (int64_t channel = 0; channel < shape.channels; ++channel)
        pixels[shape.index(channel, y, x)] = rgb.at(channel) / 255;
    }
    ++y;
  }
}

}  // namespace bivy::data
