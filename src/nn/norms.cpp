#include "nn/norms.h"

#include "nn/axes.h"

namespace bivy::nn {

using namespace ops;

namespace {

// E(x - m)^2 = E(x - c)^2 - (m - c)^2 for any constant c. With c equal to m the last term and its slope are zero, and
// the gradient's two sums no longer wait for each other, which saves a pass.
Value variance_about(const Value& x, const Value& centre, const Extents& axes) {
  const Value held = stop_gradient(centre);
  return mean(square(x - held), axes, true) - square(centre - held);
}

}  // namespace

Value standardize(const Value& x, const Extents& axes, double eps) {
  const Value centre = mean(x, axes, true);
  return (x - centre) * (1 / sqrt(variance_about(x, centre, axes) + eps));
}

Value rms_normalize(const Value& x, const Extents& axes, double eps) {
  return x * (1 / sqrt(mean(square(x), axes, true) + eps));
}

Value group_standardize(const Value& x, int64_t groups, double eps) {
  const int64_t channels = axes::fixed_length("group_standardize", x, 1);
  axes::require(groups >= 1 && channels % groups == 0, "group_standardize", "the groups must divide the channels", {x});
  // Space keeps its own axes, so that channels-last memory needs no copy.
  Shape grouped = x.shape();
  grouped[1] = channels / groups;
  grouped.insert(grouped.begin() + 1, groups);
  Extents within = all_axes(grouped);
  within.erase(within.begin(), within.begin() + 2);
  return reshape(standardize(reshape(x, grouped), within, eps), x.shape());
}

BatchStandardized batch_standardize(const Value& x, int64_t channel_axis, double eps) {
  channel_axis = axes::resolve("batch_standardize", x, channel_axis);
  Extents others = all_axes(x.shape());
  others.erase(others.begin() + channel_axis);
  const auto per_channel = [&](const Value& statistic) { return stop_gradient(axes::without(statistic, others)); };

  const auto scope = x.graph().scope("batch_statistics");
  const Value centre = mean(x, others, true);
  const Value centred = x - centre;
  const Value variance = variance_about(x, centre, others);
  const Value count = extent(x.graph(), product(x.shape(), 0, channel_axis) * product(x.shape(), channel_axis + 1));
  return {.x = centred * (1 / sqrt(variance + eps)),
          .mean = per_channel(centre),
          .variance = per_channel(variance),
          .sample_variance = per_channel(variance * (count / maximum(count - 1, 1)))};
}

}  // namespace bivy::nn
