#include "train/images.h"

#include "base/random.h"
#include "base/text.h"
#include "features/readings.h"

namespace bivy::train {
namespace {

std::optional<data::ImageShape> image_shape(const features::Raw& raw) {
  return raw.is_label() || raw.dtype != DType::Float32 ? std::nullopt : data::ImageShape::of(raw.shape);
}

std::vector<double> per_channel(const Job& job, const char* key, int64_t channels, double otherwise) {
  std::vector<double> numbers;
  for (const std::string& text : job.texts(key))
    numbers.push_back(features::parse_number(text, /*typed=*/true).readings[0]);
  if (numbers.size() < 2) numbers.resize(channels, numbers.empty() ? otherwise : numbers[0]);
  const auto suits = [&](double number) { return std::abs(number) < 1e6 && (otherwise == 0 || number > 1e-6); };
  if (std::ssize(numbers) == channels && std::ranges::all_of(numbers, suits)) return numbers;
  throw InputError("{}: give one number, or one for each of the model's {}. A deviation is above 0.", key,
                   counted(channels, "channel"));
}

}  // namespace

void settle_images(const Job& job, features::Preprocessing& preprocessing, bool is_new) {
  const bool normalises = !job.texts("image.mean").empty() || !job.texts("image.std").empty();
  if (!normalises && !job.flag("image.flip") && job.integer("image.shift") == 0) return;
  bool has_image = false;
  for (features::Raw& raw : preprocessing.raw) {
    const std::optional<data::ImageShape> shape = image_shape(raw);
    has_image = has_image || shape;
    if (!shape || !normalises) continue;
    auto given = std::pair(per_channel(job, "image.mean", shape->channels, 0),
                           per_channel(job, "image.std", shape->channels, 1));
    if (!is_new && given != std::pair(raw.mean, raw.deviation)) {
      throw InputError("a trained model keeps its preprocessing. Leave out image.mean and image.std.");
    }
    std::tie(raw.mean, raw.deviation) = std::move(given);
  }
  if (!has_image)
    throw InputError("the keys under image need your own --model, with an input of [channels, height, width].");
}

Augmenter::Augmenter(const Job& job, const features::Preprocessing& preprocessing)
    : seed_(named_stream(*job.integer("seed"), "images")),
      flips_(job.flag("image.flip")),
      shift_(*job.integer("image.shift")) {
  for (const features::Raw& raw : preprocessing.raw) {
    if (const auto shape = image_shape(raw); shape && (flips_ || shift_ > 0)) inputs_.emplace(raw.input, *shape);
  }
}

void Augmenter::apply(const data::Batch& batch) const {
  const uint64_t of_step = random_bits(random_bits(seed_, batch.at.epoch), batch.at.step);
  for (const auto& [name, shape] : inputs_) {
    for (int64_t row = 0; row < batch.rows.at(name).rows(); ++row) {
      const uint64_t key = random_bits(of_step, batch.first_row + row);
      const auto offset = [&](uint64_t axis) {
        return static_cast<int64_t>(random_below(key, axis, (2 * shift_) + 1)) - shift_;
      };
      const int64_t down = offset(0);
      const int64_t across = offset(1);
      const bool mirrors = flips_ && random_below(key, 2, 2) == 1;
      const std::span<float> pixels = batch.rows.at(name).slice_rows(row, 1).values<float>();
      const std::vector<float> before(pixels.begin(), pixels.end());
      std::ranges::fill(pixels, 0);
      for (int64_t line = 0; line < shape.channels * shape.height; ++line) {
        const auto [channel, y] = std::div(line, shape.height);
        if (y + down < 0 || y + down >= shape.height) continue;
        for (int64_t x = std::max<int64_t>(-across, 0); x < std::min(shape.width - across, shape.width); ++x) {
          pixels[shape.index(channel, y, mirrors ? shape.width - 1 - x : x)] =
              before[shape.index(channel, y + down, x + across)];
        }
      }
    }
  }
}

}  // namespace bivy::train
