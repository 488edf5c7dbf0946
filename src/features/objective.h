#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bivy::features {

enum class Loss : uint8_t { Squared, Absolute, Huber, Poisson, Gamma, Tweedie, Quantile, Listwise };
inline constexpr std::array<std::string_view, 8> kLossNames = {"mse",   "mae",     "huber",    "poisson",
                                                               "gamma", "tweedie", "quantile", "listwise"};
constexpr std::string_view name_of(Loss loss) { return kLossNames.at(static_cast<size_t>(loss)); }

/// What a built-in model's predictions of one label are to be good at. Its amounts are in the label's encoded units.
struct Objective {
  /// The power of the Tweedie family that the loss is the deviance of, if it is one. Predictions are then positive.
  std::optional<double> deviance_power() const;
  /// Which of the quantiles is the prediction.
  size_t middle_quantile() const;
  /// Of one row. `predicted` has a value for each quantile, or else one.
  double loss_of(std::span<const float> predicted, double truth) const;

  bool operator==(const Objective&) const = default;

  /// For an amount.
  Loss loss = Loss::Squared;
  /// Where Huber's loss turns from a square into a line.
  double delta = 0;
  double tweedie_power = 1.5;
  /// Rising, and beside each, what it is over all rows.
  std::vector<double> quantiles;
  std::vector<double> overall_quantiles;
  /// The column that the expected amount is in proportion to, or empty, and its mean in training.
  std::string exposure;
  double usual_exposure = 1;
  /// For classes: what each one's rows count for in the loss. Empty if they count alike.
  std::vector<double> class_weights;
  /// The column whose values say which rows are ranked against each other, or empty.
  std::string group;
};

/// The encoded tensor that has a key for each row's group, as Int64 [rows]. The loss gets, in place of a key, the
/// group's number in its batch, which is below kMostGroupsInBatch.
inline constexpr const char* kGroup = "group";
inline constexpr int64_t kMostGroupsInBatch = 8192;

/// As scikit-learn's mean_tweedie_deviance has it, for a power from 1 to 2.
double deviance(double predicted, double truth, double power);

}  // namespace bivy::features
