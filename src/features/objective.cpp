#include "features/objective.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace bivy::features {

double deviance(double predicted, double truth, double power) {
  const double mean = std::max<double>(predicted, std::numeric_limits<float>::min());
  if (power == 1) return 2 * ((truth > 0 ? truth * std::log(truth / mean) : 0) - truth + mean);
  if (power == 2) return 2 * (std::log(mean / truth) + (truth / mean) - 1);
  return 2 * ((std::pow(truth, 2 - power) / ((1 - power) * (2 - power))) -
              (truth * std::pow(mean, 1 - power) / (1 - power)) + (std::pow(mean, 2 - power) / (2 - power)));
}

std::optional<double> Objective::deviance_power() const {
  if (loss == Loss::Poisson) return 1;
  if (loss == Loss::Gamma) return 2;
  return loss == Loss::Tweedie ? std::optional(tweedie_power) : std::nullopt;
}

size_t Objective::middle_quantile() const {
  return std::ranges::min_element(quantiles, {}, [](double level) { return std::abs(level - 0.5); }) -
         quantiles.begin();
}

double Objective::loss_of(std::span<const float> predicted, double truth) const {
  const double miss = std::abs(truth - predicted[0]);
  switch (loss) {
    case Loss::Squared:
      return miss * miss;
    case Loss::Absolute:
      return miss;
    case Loss::Huber:
      return miss < delta ? miss * miss / 2 : delta * (miss - (delta / 2));
    case Loss::Poisson:
    case Loss::Gamma:
    case Loss::Tweedie:
      return deviance(predicted[0], truth, *deviance_power());
    case Loss::Listwise:  // a row has none alone
      return 0;
    case Loss::Quantile:
      break;
  }
  double pinball = 0;
  for (size_t i = 0; i < quantiles.size(); ++i) {
    const double above = truth - predicted[i];
    pinball += std::max(quantiles[i] * above, (quantiles[i] - 1) * above);
  }
  return pinball / static_cast<double>(quantiles.size());
}

}  // namespace bivy::features
