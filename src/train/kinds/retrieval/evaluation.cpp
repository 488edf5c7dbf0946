#include "train/kinds/retrieval/evaluation.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "models/retrieval/ranks.h"
#include "train/kinds/retrieval/grouping.h"
#include "train/rows/bad_rows.h"

namespace bivy::train {
namespace {

namespace retrieval = models::retrieval;

/// Each is scored against every item, so a piece of work has far fewer than a shard does in grouping.
constexpr int64_t kEventsInRankedShard = 4096;

}  // namespace

models::Metrics evaluate_on_events(PieceRunner& runner, const Job& job, retrieval::Design design,
                                   const data::Table& table, const Observer& observer) {
  table.column_named(design.user.name, "the events' users");
  table.column_named(design.item.name, "the events' items");
  if (!design.time.empty()) table.column_named(design.time, "the events' times");
  design.base = -1;
  Grouping grouping(runner, job, design);
  const int64_t events = grouping.read_events(table);
  BadRows bad_rows(job);
  for (const std::string& fault : std::exchange(grouping.seen.bad_rows, {})) bad_rows.add(fault);
  bad_rows.finish(events, observer);
  if (events == 0) throw InputError("the data has no events. Check that the files hold more than a header.");
  std::ranges::for_each(grouping.notes(), observer.note);

  const auto wanted = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(events / kEventsInRankedShard)));
  design.shards = std::clamp(wanted, design.shards, retrieval::kSlots);
  const EventTask task{.phase = EventTask::Phase::Rank, .design = design, .plan = grouping.plan()};
  std::vector<std::string> parts;
  runner.run(task.to_task(nullptr), std::vector<int64_t>(design.shards, 1), "ranking",
             [&](const PieceResult& result) { parts.push_back(result.findings); });

  models::Metrics metrics = retrieval::RankTally::metrics(parts);
  const auto [unknown, new_users] = retrieval::RankTally::unknown(parts);
  if (new_users > 0) {
    observer.note(fmt::format("The model does not know {}. They begin as new users do.", counted(new_users, "user")));
  }
  if (unknown == metrics.rows) {
    observer.note(
        fmt::format("The model knows none of the events' items. Unless all are new, check that column {} spells them "
                    "as in training.",
                    quote(design.item.name)));
  } else if (unknown > 0) {
    observer.note(
        fmt::format("In {}, the model does not know the item. Each counts as a miss.", counted(unknown, "event")));
  }
  if (const std::optional<double> share = metrics.value("repeats")) {
    observer.note(fmt::format(
        "In {}, the model knows that the user has had the item. That flatters it, and no list would hold the item.",
        counted(std::llround(*share * static_cast<double>(metrics.rows)), "event")));
  }
  if (metrics.rows < events) {
    observer.note(fmt::format("In {}, a user has an item again. That makes it recent, and is not scored twice.",
                              counted(events - metrics.rows, "event")));
  }
  return metrics;
}

}  // namespace bivy::train
