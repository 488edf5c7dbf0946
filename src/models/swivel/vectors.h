#pragma once

#include <array>
#include <unordered_map>

#include "base/thread_pool.h"
#include "models/model.h"

namespace bivy::models::swivel {

/// The trained vectors. They stay in their file, and are read a part at a time.
class Vectors {
 public:
  struct Neighbour {
    int64_t id = 0;
    float cosine = 0;
  };
  /// The sum of some words' unit vectors, less those of others.
  struct Query {
    std::vector<int64_t> plus;
    std::vector<int64_t> minus;
  };

  /// Takes what `open_model` does. Another kind of model is an InputError.
  explicit Vectors(std::string_view path);

  const Vocabulary& vocabulary() const { return vocabulary_; }
  const TensorSource& of_rows() const { return rows_; }
  const TensorSource& of_columns() const { return columns_; }
  /// The sum of the two where rows and columns are the same words, and otherwise the rows'.
  TensorSource of_words() const;

  /// As it is written or, failing that, in the commonest spelling that differs only in the case of ASCII letters.
  std::optional<int64_t> find(const std::string& word) const;
  /// The same, but an unknown word is an InputError.
  int64_t id_of(const std::string& word) const;

  float cosine(int64_t a, int64_t b) const;
  /// For each query, the closest words other than its own, closest first.
  std::vector<std::vector<Neighbour>> nearest(std::span<const Query> queries, int64_t count, ThreadPool& pool) const;

 private:
  Vectors(const StoredModel& stored, std::string_view path);
  Tensor directions_of(std::span<const Query> queries) const;

  Vocabulary vocabulary_;
  TensorSource rows_;
  TensorSource columns_;
  std::unordered_map<std::string, int64_t> ids_;
  std::unordered_map<std::string, int64_t> folded_ids_;
};

}  // namespace bivy::models::swivel
