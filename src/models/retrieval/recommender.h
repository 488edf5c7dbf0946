#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <semaphore>
#include <string_view>
#include <vector>

#include "models/retrieval/index.h"
#include "models/retrieval/snapshot.h"
#include "models/retrieval/towers.h"

namespace bivy::models::retrieval {

inline constexpr int64_t kMostTop = 10'000;
/// Refuses a number of items to recommend that is out of range. `name` is what the user called it.
void check_top(int64_t top, std::string_view name);

/// A trained model in use. Safe to use from many threads.
class Recommender {
 public:
  /// `stored` is the model at `path`. With `is_exact`, any index that it has is left alone.
  Recommender(const StoredModel& stored, std::string_view path, bool is_exact = false);
  ~Recommender();
  Recommender(const Recommender&) = delete;
  Recommender& operator=(const Recommender&) = delete;

  const Design& design() const { return design_; }
  const Catalogue& catalogue() const { return catalogue_; }
  /// From the model's files.
  Users read_shard(int64_t shard) const { return snapshot_.users(shard); }

  const Tensor& item_vectors() const { return item_vectors_; }
  Tensor user_vectors(const Users& users) const;
  /// For each user, the best `top` of the items that it has not had, or all of them if they are fewer.
  std::vector<std::vector<Found>> recommend(const Users& users, int64_t top) const;

  /// The tensors of an index, to be saved with the model. None if no index finds enough of what exact search does.
  TensorMap build_index(ThreadPool& pool, const std::function<void()>& check_in) const;

 private:
  /// What one thread computes with.
  struct Workspace;
  template <typename Work>
  auto with_workspace(const Work& work) const;

  Graph graph_;
  Snapshot snapshot_;
  const Design& design_ = snapshot_.design();
  Catalogue catalogue_;
  TowerInputs inputs_;
  TensorMap weights_;
  Tensor item_vectors_;
  std::optional<Index> index_;
  /// There are as many workspaces as the machine has threads, at most.
  mutable std::counting_semaphore<> free_workspaces_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace bivy::models::retrieval
