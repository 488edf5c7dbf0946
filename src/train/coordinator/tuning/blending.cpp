#include "train/coordinator/tuning/blending.h"

#include <algorithm>
#include <optional>

namespace bivy::train {
namespace {

constexpr size_t kMostPicks = 8;

models::Metrics metrics_of_picks(models::Score score, const std::vector<std::vector<TrialFile>>& candidates,
                                 const std::vector<size_t>& picks) {
  for (size_t fold = 0; fold < candidates[0].size(); ++fold) {
    TensorMap means;
    for (const auto& [name, first] : candidates[0][fold].results) {
      const std::span<float> mean = (means[name] = Tensor(DType::Float32, first.shape())).values<float>();
      for (const size_t pick : picks) {
        const std::span<const float> own = candidates[pick][fold].results.at(name).values<float>();
        BIVY_CHECK(own.size() == mean.size());
        for (size_t i = 0; i < mean.size(); ++i) mean[i] += own[i] / static_cast<float>(picks.size());
      }
    }
    score.add(means, candidates[0][fold].rows);
  }
  return score.metrics();
}

}  // namespace

Blend choose_blend(const models::Model& model, const std::vector<std::vector<TrialFile>>& candidates,
                   const std::string& metric) {
  const models::Score empty(model);
  std::vector<size_t> picks;
  Blend blend;
  while (picks.size() < kMostPicks) {
    std::optional<size_t> best;
    for (size_t candidate = 0; candidate < candidates.size(); ++candidate) {
      if (blend.shares.size() == kMostBlended && !blend.shares.contains(candidate)) continue;
      picks.push_back(candidate);
      models::Metrics metrics = metrics_of_picks(empty, candidates, picks);
      picks.pop_back();
      if ((picks.empty() && !best) || metrics.cost(metric) < blend.metrics.cost(metric)) {
        best = candidate;
        blend.metrics = std::move(metrics);
      }
    }
    if (!best) break;
    picks.push_back(*best);
    blend.shares[*best] += 1;
  }
  for (auto& [candidate, share] : blend.shares) share /= static_cast<double>(picks.size());
  return blend;
}

}  // namespace bivy::train
