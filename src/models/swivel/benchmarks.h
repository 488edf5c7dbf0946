#pragma once

#include "models/swivel/vectors.h"

// The usual tests of word vectors. A line with a word that the model lacks is skipped, and counted.
namespace bivy::models::swivel {

struct Score {
  double value = 0;
  int64_t scored = 0;
  int64_t skipped = 0;
};

/// Spearman's correlation of the cosines with people's ratings. Each line has two words and a rating.
Score similarity_score(const Vectors& vectors, std::string_view path);

/// The share of lines "a b c d" in which d is the word nearest to b - a + c.
Score analogy_score(const Vectors& vectors, std::string_view path, ThreadPool& pool);

}  // namespace bivy::models::swivel
