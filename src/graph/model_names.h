#pragma once

#include <string_view>

// The names by which a graph is a model. Every output but kLoss and kTrainingOutput is computed as in use: with dropout
// off, and with batch norm's running statistics.
namespace bivy {

/// The input that holds the target.
inline constexpr const char* kLabel = "label";

/// The scalar that training minimises. Computing it also updates the model's buffers.
inline constexpr const char* kLoss = "loss";
/// The same scalar as in use. Without it, validation works the loss out from kProbabilities or kOutput.
inline constexpr const char* kValidationLoss = "validation_loss";
/// A classifier's [batch, classes].
inline constexpr const char* kProbabilities = "probabilities";
/// What the network gives. Further results are "output_1", "output_2" and so on.
inline constexpr const char* kOutput = "output";
/// A built-in model's [batch, quantiles], if it predicts those.
inline constexpr const char* kQuantiles = "quantiles";
/// The [batch, width] of a model that embeds text, in place of those.
inline constexpr const char* kEmbedding = "embedding";
/// An explainer's, also in their place: [batch] and [batch, features], which add up to a model's raw output.
inline constexpr const char* kBase = "base";
inline constexpr const char* kContributions = "contributions";
/// For the job's schedule "model": the scalar that the learning rate is multiplied by, from nn::step_count alone.
inline constexpr const char* kSchedule = "schedule";

// For a network that comes without a loss, and is given one later.

/// kOutput as in training.
inline constexpr const char* kTrainingOutput = "training_output";
/// If the network ends in a softmax or a sigmoid, what goes into that: as in use, and as in training.
inline constexpr const char* kLogits = "logits";
inline constexpr const char* kTrainingLogits = "training_logits";

constexpr bool is_result(std::string_view output) { return output.starts_with(kOutput); }

}  // namespace bivy
