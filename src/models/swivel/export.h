#pragma once

#include "models/swivel/vectors.h"

// Each holds only a few rows at a time. A name cannot hold what separates a format's fields, so `_` takes its place.
// Each gives the number of names that were changed so.
namespace bivy::models::swivel {

int64_t export_word2vec(const Vectors& vectors, std::string_view path, bool binary);
/// row_embedding.tsv and col_embedding.tsv.
int64_t export_original(const Vectors& vectors, std::string_view folder);

}  // namespace bivy::models::swivel
