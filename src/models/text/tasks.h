#pragma once

#include <optional>
#include <span>
#include <string>

#include "models/text/source.h"

// What a reader (models/text/source.h) can be made into.
namespace bivy::models::text {

/// Has any model of text read these columns, unless there are none, and keep at most that many tokens.
/// A reader takes one column or a pair, and any other model as many as it has been made for.
void read_columns(Model& model, std::span<const std::string> columns, std::optional<int64_t> longest);

/// For use as it is: its trained head's scores or, if it has none, the embedding.
void use_as_it_is(Model& reader);

/// How many scores a head needs for the model's labels. `usual` is the width of the one that it has, if that is kept.
int64_t scores_needed(const features::Preprocessing& preprocessing, std::optional<int64_t> usual);
/// The width of its trained head, if it has one.
std::optional<int64_t> trained_scores(const Model& reader);

/// Gives it a head and a loss for the labels and the weight of its preprocessing. The head is the one that it has, or
/// else it starts as transformers would start it.
void predict_labels(Model& reader, bool keeps_head, bool has_dropout);

/// Makes it an embedding that learns to put the two texts of a pair close together, and apart from the batch's others.
/// The second text becomes its label.
void embed_pairs(Model& reader, bool has_dropout);

}  // namespace bivy::models::text
