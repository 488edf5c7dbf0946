#pragma once

#include <functional>
#include <vector>

#include "graph/graph.h"
#include "models/retrieval/catalogue.h"
#include "models/retrieval/users.h"

// The two towers, and their inputs. An item's score for a user is the dot product of their vectors. The last element of
// an item's is its log popularity, and that of a user's is 1, so the rest learn only what popularity does not tell.
namespace bivy::models::retrieval {

/// Int32 [batch, history]: the user's latest items, the latest first, and then -1.
inline constexpr const char* kHistory = "history";
inline constexpr const char* kUserSide = "user_side";
/// Int32 [batch].
inline constexpr const char* kItem = "item";

/// The outputs, each [batch, dim + 1].
inline constexpr const char* kUserVector = kOutput;
inline constexpr const char* kItemVector = "item_vector";

Graph towers(const Design& design);

/// Room for kHistory and kUserSide.
TensorMap user_rows(const Design& design, int64_t count);
void put_user(const Users::User& user, const TensorMap& rows, int64_t row);

/// Completes rows with what the catalogue says of their items.
class TowerInputs {
 public:
  /// Computes one of the two outputs. The result lasts until the next call.
  using Tower = std::function<Tensor(const TensorMap& inputs)>;

  /// The references must outlive it.
  TowerInputs(const Design& design, const Catalogue& catalogue, bool with_held_out);

  /// For the loss, from the rows that group_shard wrote.
  TensorMap for_training(TensorMap rows) const;
  Tensor user_vectors(const Users& users, const Tower& tower) const;
  /// Of the whole catalogue.
  Tensor item_vectors(const Tower& tower) const;

  const std::vector<float>& log_popularity() const { return log_popularity_; }

 private:
  void complete_history(TensorMap& rows) const;
  void add_item(TensorMap& rows, const std::string& name, const Tensor& items) const;

  const Design& design_;
  const Catalogue& catalogue_;
  std::vector<float> log_popularity_;
  /// Those that someone has had. As a negative, another would be learnt as disliked.
  std::vector<int32_t> negatives_;
  /// How often, for each row of a batch, an item is among the candidates.
  std::vector<float> rates_;
};

}  // namespace bivy::models::retrieval
