#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/table/table_writer.h"
#include "models/retrieval/recommender.h"
#include "train/protocol/messages.h"

// Users' lists, and either tower's vectors, as the rows of a file.
namespace bivy::train {

/// Says whose lists to write. Each piece becomes a part of the output, in the cache.
struct ListOrder {
  /// Nothing if the task is of another sort.
  static std::optional<ListOrder> in(const KindTask& task);
  KindTask to_task() const;

  int64_t top = 0;
  /// Whether to score every item, though the model has an index.
  bool is_exact = false;
  /// As an Apply's.
  std::string out;
  /// Wide enough for the users that are asked for.
  std::string user_type;
  /// Each shard of the model's users is this many pieces. With 0, each piece has a file of requests.
  int64_t pieces_of_shard = 0;
};

// In the cache.

std::string model_for_lists_in(const std::string& cache);
/// Users of one shard, who have had nothing. Side columns that are given replace the model's.
std::string requests_in(const std::string& cache, int64_t piece);

/// A piece's findings are three counts: its users, those that the model does not know, and those with a short list.
Work list_work(const ListOrder& order, const models::StoredModel& stored, const std::string& cache);

/// Gives the output its columns.
void write_no_lists(const models::retrieval::Design& design, data::TableWriter& writer);

/// Gives their number.
int64_t export_vectors(const std::string& path, bool of_users, const std::string& out);

}  // namespace bivy::train
