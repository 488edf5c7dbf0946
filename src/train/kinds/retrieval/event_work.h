#pragma once

#include <string>
#include <vector>

#include "data/table/table.h"
#include "models/retrieval/examples.h"
#include "train/protocol/messages.h"

// A worker's part in grouping a log of events by user.
namespace bivy::train {

/// What to do with the pieces that follow.
struct EventTask {
  /// The first three spill the pieces of a table. The pieces of the others are the design's shards of users.
  enum class Phase : uint8_t { Events, Users, Items, Group, Rank };

  /// `table` is null for those.
  KindTask to_task(const data::Table* table) const;

  Phase phase = Phase::Events;
  models::retrieval::Design design;
  bool skips_bad_rows = false;
  models::retrieval::GroupingPlan plan;
};

/// For grouping, the ids that the base lacks, and a Foundation's `is_met`.
std::string new_items_in(const std::string& cache);

/// A piece's findings are a JSON object in CBOR. Of a table, it has the names of its `spills`, and the `user_type` and
/// the `item_type` that its ids need. Of events it also has their distinct `items`, and evidence on `times` and
/// `sorting`. Of a shard, it has the counts and the items of a GroupedShard, and its users as
/// they are `stored`. In ranking they are a RankTally's bytes, and only then is `open_model` called.
Work event_work(const KindTask& given, const data::Table* table, const std::string& cache,
                const std::function<models::StoredModel()>& open_model = {});

}  // namespace bivy::train
