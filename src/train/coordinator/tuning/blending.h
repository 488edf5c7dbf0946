#pragma once

#include <map>
#include <string>
#include <vector>

#include "models/score.h"
#include "train/run/trial_file.h"

namespace bivy::train {

/// The model takes longer to predict with each one.
inline constexpr size_t kMostBlended = 4;

struct Blend {
  /// Of the prediction, by the candidate's index.
  std::map<size_t, double> shares;
  /// On rows that the blended networks were not trained on.
  models::Metrics metrics;
};

/// Caruana's greedy choice of an ensemble: it adds whichever candidate most improves the mean prediction, until none
/// does. Each candidate has a file for each fold, and all have the same rows in one fold.
Blend choose_blend(const models::Model& model, const std::vector<std::vector<TrialFile>>& candidates,
                   const std::string& metric);

}  // namespace bivy::train
