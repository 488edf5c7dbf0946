#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/metrics.h"
#include "models/retrieval/search.h"
#include "models/retrieval/users.h"

namespace bivy::models::retrieval {

/// Adds up where each held-out item ranks among all that its user has not had, by the model and by popularity.
class RankTally {
 public:
  /// What the model lacks.
  struct Unknown {
    /// By their items.
    int64_t events = 0;
    int64_t users = 0;
  };

  /// `items` has each item's vector, and `counts` grows with its popularity.
  RankTally(const Tensor& items, std::span<const float> counts);

  /// `vectors` and `wanted` have one for each of the users.
  void add(const Users& users, const Tensor& vectors, std::span<const int32_t> wanted);
  /// An event whose item the model lacks is a miss, and has no loss.
  void add_unknown_item();
  void count_unknown_user() { ++sums_.unknown.users; }
  /// So many of the events are of items that the model knew their users to have had.
  void count_repeats(int64_t events) { sums_.repeats += events; }

  std::string to_bytes() const;
  static Metrics metrics(const std::vector<std::string>& parts);
  static Unknown unknown(const std::vector<std::string>& parts);

 private:
  /// NDCG@10, recall@10 and recall@100.
  using Gains = std::array<double, 3>;
  struct Sums {
    int64_t events = 0;
    Unknown unknown;
    int64_t repeats = 0;
    double loss = 0;
    Gains model{};
    Gains popularity{};
  };

  static void add_rank(Gains& gains, int64_t ahead);

  Tensor items_;
  ExactSearch search_;
  /// For each item, how many come before it by popularity.
  std::vector<int32_t> places_;
  Sums sums_;
};

}  // namespace bivy::models::retrieval
