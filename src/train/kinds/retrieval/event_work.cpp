#include "train/kinds/retrieval/event_work.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "data/storage/safetensors.h"
#include "models/retrieval/later_events.h"
#include "models/retrieval/ordering.h"
#include "models/retrieval/spill.h"

namespace bivy::train {
namespace {

namespace retrieval = models::retrieval;

std::string in_cbor(const Json& json) {
  std::string bytes;
  Json::to_cbor(json, bytes);
  return bytes;
}

EventTask event_task_in(const KindTask& task) {
  const Json details = Json::from_cbor(task.details);
  const Json& plan = details.at("plan");
  return {details.at("phase"),
          retrieval::Design::parse(details.at("design").get<std::string>()),
          details.at("skips_bad_rows"),
          {plan.at(0), plan.at(1), plan.at(2), plan.at(3), plan.at(4), plan.at(5), plan.at(6)}};
}

/// Spills one piece of a table.
class PieceSpiller {
 public:
  PieceSpiller(const EventTask& task, const std::string& cache, size_t piece)
      : design_(task.design),
        user_(design_.user),
        item_(design_.item),
        spill_(cache, fmt::format("spill-{}-{}", static_cast<int>(task.phase), piece)) {
    if (task.skips_bad_rows) skip_ = [this](const std::string& fault) { bad_rows_.push_back(fault); };
  }

  PieceResult run(EventTask::Phase phase, const data::Table& table, size_t piece,
                  const std::function<void()>& check_in) {
    const bool of_events = phase == EventTask::Phase::Events;
    const bool of_users = phase == EventTask::Phase::Users;
    const retrieval::SideColumns& side = of_users ? design_.user_side : design_.item_side;
    retrieval::IdColumn& ids = of_users ? user_ : item_;
    std::vector<std::string> columns = of_events ? std::vector{user_.name} : side.names();
    columns.push_back(ids.name);
    if (of_events && !design_.time.empty()) columns.push_back(design_.time);

    PieceResult result;
    result.irregularities = table.each_chunk(piece, columns, [&](const data::Chunk& chunk) {
      check_in();
      if (of_events) {
        add_events(chunk);
        return;
      }
      side.encode(chunk, ids, skip_, [&](std::string_view id, std::span<const float> row) {
        spill_.add(id, {reinterpret_cast<const char*>(row.data()), row.size_bytes()});
        ++rows_;
      });
    });
    std::ranges::move(bad_rows_, std::back_inserter(result.irregularities.bad_rows));
    result.rows = rows_;
    result.findings = in_cbor({{"spills", spill_.finish()},
                               {"user_type", user_.type},
                               {"item_type", item_.type},
                               {"items", items_},
                               {"times", times_.to_json()},
                               {"sorting", sorting_.to_json()}});
    return result;
  }

 private:
  void add_events(const data::Chunk& chunk) {
    const std::vector<std::string> users = user_.read(chunk);
    const std::vector<std::string> items = item_.read(chunk);
    const bool has_times = !design_.time.empty();
    const auto times = has_times ? times_.read(chunk, design_.time) : std::vector(chunk.rows(), features::Readings{});
    for (int64_t row = 0; row < chunk.rows(); ++row) {
      if (users[row].empty() || items[row].empty()) {
        retrieval::reject_row((users[row].empty() ? user_ : item_).missing_in(chunk, row), skip_);
      } else if (!features::readable(times[row])) {
        retrieval::reject_row(retrieval::TimeEvidence::fault_in(chunk, design_.time, row), skip_);
      } else {
        if (met_.emplace(items[row]).second) items_.push_back(items[row]);
        if (!has_times) sorting_.add(users[row], items[row]);
        spill_.add(users[row], retrieval::event_record(times[row], items[row]));
        ++rows_;
      }
    }
  }

  const retrieval::Design& design_;
  retrieval::IdColumn user_;
  retrieval::IdColumn item_;
  retrieval::SpillWriter spill_;
  retrieval::Skip skip_;
  std::vector<std::string> bad_rows_;
  int64_t rows_ = 0;
  features::TextMap<uint8_t> met_;
  std::vector<std::string> items_;
  retrieval::TimeEvidence times_;
  retrieval::SortingEvidence sorting_;
};

/// A whole's shard has a file of its own. That of an increment is small, and goes to the coordinator.
Json stored_users(const EventTask& task, const retrieval::Users& users, int64_t shard, const std::string& cache) {
  const std::string part = retrieval::users_part(shard);
  if (!task.plan.is_increment) {
    return retrieval::SnapshotStore(cache).write_file(task.design.snapshot,
                                                      retrieval::as_part(part, users.to_tensors()));
  }
  Json::binary_t bytes;
  data::emit_safetensors(
      retrieval::as_part(retrieval::in_increment(task.design.increments.size(), part), users.to_tensors()),
      [&](std::string_view more) { bytes.insert(bytes.end(), more.begin(), more.end()); });
  return bytes;
}

Work shard_work(const std::shared_ptr<const EventTask>& task, const std::string& cache) {
  const auto foundation = std::make_shared<retrieval::Foundation>(task->design, cache);
  const TensorSources items = data::open_safetensors(new_items_in(cache), /*verify=*/true);
  foundation->catalogue.add_ids(items);
  foundation->is_met = retrieval::read_array<int32_t>(items, "is_met");
  return [task, foundation, cache](size_t piece, const auto& check_in) {
    const auto shard = static_cast<int64_t>(piece);
    const retrieval::GroupedShard grouped = group_shard(task->design, *foundation, task->plan, shard, cache, check_in);
    return PieceResult{.findings = in_cbor({{"stored", stored_users(*task, grouped.users, shard, cache)},
                                            {"stored_pairs", grouped.users.pairs()},
                                            {"users", grouped.user_count},
                                            {"pairs", grouped.pairs},
                                            {"trained", grouped.trained},
                                            {"held_out", grouped.held_out},
                                            {"replayed", grouped.replayed},
                                            {"first_had", grouped.first_had}}),
                       .kept = grouped.rows,
                       .held_out = grouped.valid_rows};
  };
}

Work rank_work(const std::shared_ptr<const EventTask>& task, const models::StoredModel& stored,
               const std::string& cache) {
  const auto model = std::make_shared<const retrieval::Recommender>(stored, "the job", /*is_exact=*/true);
  return [task, model, cache](size_t piece, const auto& check_in) {
    return PieceResult{.findings = rank_later_events(*model, task->plan, static_cast<int64_t>(piece),
                                                     task->design.shards, cache, check_in)};
  };
}

}  // namespace

std::string new_items_in(const std::string& cache) { return data::join_path(cache, "new-items"); }

KindTask EventTask::to_task(const data::Table* table) const {
  return {.table = table == nullptr ? "" : table->serialize(),
          .details = in_cbor({{"phase", phase},
                              {"design", design.to_string()},
                              {"skips_bad_rows", skips_bad_rows},
                              {"plan", Json::array({plan.events, plan.users, plan.time_reading, plan.held_out,
                                                    plan.seed, plan.is_increment, plan.replay})}})};
}

Work event_work(const KindTask& given, const data::Table* table, const std::string& cache,
                const std::function<models::StoredModel()>& open_model) {
  const auto task = std::make_shared<const EventTask>(event_task_in(given));
  if (task->phase == EventTask::Phase::Group) return shard_work(task, cache);
  if (task->phase == EventTask::Phase::Rank) return rank_work(task, open_model(), cache);
  return [task, table = *table, cache](size_t piece, const auto& check_in) {
    return PieceSpiller(*task, cache, piece).run(task->phase, table, piece, check_in);
  };
}

}  // namespace bivy::train
