#include "train/jobs/recommending.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "data/storage/find_files.h"
#include "data/storage/safetensors.h"
#include "models/packed_bytes.h"
#include "train/coordinator/pool_runner.h"
#include "train/jobs/parts_folder.h"
#include "train/jobs/scratch_run.h"
#include "train/kinds/retrieval/evaluation.h"
#include "train/kinds/retrieval/kind.h"
#include "train/kinds/retrieval/lists.h"
#include "train/kinds/retrieval/local_runner.h"
#include "train/options/choices.h"
#include "train/rows/applying.h"
#include "train/rows/bad_rows.h"
#include "train/run/outputs.h"

namespace bivy::train {
namespace {

namespace retrieval = models::retrieval;

constexpr int64_t kUsersInPiece = 4096;

/// Writes a table's users, each once, into files of requests. Gives the number of files.
int64_t write_requests(const data::Table& table, retrieval::Design& design, const std::string& cache, const Job& job,
                       const Observer& observer) {
  Texts columns = design.user_side.names();
  std::erase_if(columns, [&](const std::string& name) { return !table.has_column(name); });
  const retrieval::SideColumns side = columns.empty() ? retrieval::SideColumns() : design.user_side;
  table.column_named(design.user.name, "the users");
  columns.push_back(design.user.name);

  BadRows bad_rows(job);
  const retrieval::Skip skip = job.text("bad_rows") ? std::bind_front(&BadRows::add, &bad_rows) : retrieval::Skip();
  features::TextMap<uint8_t> met;
  std::vector waiting(design.shards, retrieval::Users(design));
  int64_t files = 0;
  const auto write = [&](retrieval::Users& users) {
    data::write_safetensors(requests_in(cache, files++), std::exchange(users, retrieval::Users(design)).to_tensors());
  };
  const auto take = [&](std::string_view id, std::span<const float> described) {
    if (!met.emplace(id).second) return;
    retrieval::Users& users = waiting[retrieval::shard_of(id, design.shards)];
    users.push_back({.id = id, .side = described});
    if (users.size() == kUsersInPiece) write(users);
  };
  retrieval::IdColumn asked{design.user.name};
  data::Irregularities seen;
  for (size_t piece = 0; piece < table.pieces().size(); ++piece) {
    if (observer.wants_stop()) throw Interrupted();
    seen += table.each_chunk(piece, columns, [&](const data::Chunk& chunk) { side.encode(chunk, asked, skip, take); });
  }
  for (retrieval::Users& users : waiting) {
    if (users.size() > 0) write(users);
  }
  // Text names no type, so the model's stays if it can hold them.
  if (asked.type == "int64") asked.allow(design.user.type);
  if (!asked.type.empty()) design.user.type = asked.type;
  for (const std::string& fault : std::exchange(seen.bad_rows, {})) bad_rows.add(fault);
  bad_rows.finish(met.size(), observer);
  std::ranges::for_each(seen.notes(), observer.note);
  return files;
}

/// Where the pieces' parts go.
class ListOutput {
 public:
  explicit ListOutput(std::string out) : out_(std::move(out)) {
    if (out_.ends_with('/')) {
      parts_.emplace(out_);
    } else {
      writer_.emplace(out_);
    }
  }

  void take(const PieceResult& result, const std::string& cache) {
    if (result.rows > 0 && parts_) parts_->take_from(cache, pieces_);
    if (result.rows > 0 && writer_) {
      writer_->append(part_file_in(cache, pieces_));
      data::remove_tree(part_file_in(cache, pieces_));
    }
    ++pieces_;
    rows_ += result.rows;
    std::string_view findings = result.findings;
    const std::vector<int64_t> counts = models::take_array<int64_t>(findings);
    users_ += counts.at(0);
    unknown_ += counts.at(1);
    short_lists_ += counts.at(2);
  }

  std::string finish(const retrieval::Design& design, int64_t top, const Observer& observer) {
    if (rows_ == 0) write_no_lists(design, writer_ ? *writer_ : writer_.emplace(parquet_part_in(out_, 0)));
    if (writer_) {
      writer_->finish();
      std::ranges::for_each(writer_->notes(), observer.note);
    }
    if (parts_) parts_->finish();
    if (unknown_ > 0) {
      observer.note(
          fmt::format("The model does not know {}. They get what suits a new user.", counted(unknown_, "user")));
    }
    if (short_lists_ > 0) {
      observer.note(
          fmt::format("For {}, the items that are left are fewer than {}.", counted(short_lists_, "user"), top));
    }
    return fmt::format("Wrote {} for {} to {}.", counted(rows_, "recommendation"), counted(users_, "user"), out_);
  }

 private:
  std::string out_;
  std::optional<PartsFolder> parts_;
  std::optional<data::TableWriter> writer_;
  int64_t pieces_ = 0;
  int64_t rows_ = 0;
  int64_t users_ = 0;
  int64_t unknown_ = 0;
  int64_t short_lists_ = 0;
};

/// Calls `use` with this process's threads, or with the job's workers. `table` is the one that they are to read, if
/// any.
void with_runner(const models::StoredModel& stored, Job job, const data::Table* table, const std::string& scratch,
                 const EngineOpener& open_engine, const Observer& observer,
                 const std::function<void(PieceRunner&)>& use) {
  if (job.text("on") == "local" && job.integer("workers") == 1 && !job.text("memory")) {
    const auto make_work = [&](const KindTask& task) {
      return retrieval_work(task, table, scratch, [&] { return stored; });
    };
    LocalRunner runner(scratch, static_cast<int>(job.integer("threads").value_or(usable_cores())), make_work, [&] {
      if (observer.wants_stop()) throw Interrupted();
    });
    use(runner);
    return;
  }
  job.set("model", std::string(retrieval::kKindName));
  job.set("out", scratch);
  const std::unique_ptr<launch::Engine> engine = open_engine(job);
  RunFolder folder(job);
  models::save_model(model_for_lists_in(folder.paths().cache()), stored.model, stored.weights);
  WorkerPool pool(pool_settings(job), *engine, folder, observer);
  PoolRunner runner(pool, observer);
  use(runner);
}

}  // namespace

std::string recommend(const std::string& path, const Job& job, const Recommending& wanted,
                      const EngineOpener& open_engine, const Observer& observer) {
  const int64_t top = wanted.top;
  const std::string& out = wanted.out;
  retrieval::check_top(top, "--top");
  if (!job.texts("data").empty()) data::refuse_to_replace(job.texts("data"), out, "--out");
  refuse_to_spoil(path, out);
  if (out.ends_with('/')) refuse_parts_among_data(job, out);
  keep_private(job, path, out);
  const models::StoredModel stored = models::open_model(path);
  retrieval::Design design = retrieval::Design::of(stored.model, path);
  std::optional<data::Table> asked;
  if (!job.texts("data").empty()) asked = data::Table::open(job.texts("data"), read_options(job, out));
  if (asked) std::ranges::for_each(asked->notes(), observer.note);

  // Asking makes a signal a request to stop, so that from here on it leaves nothing behind.
  if (observer.wants_stop()) throw Interrupted();
  ListOutput output(out);
  const auto write_lists = [&](PieceRunner& runner) {
    ListOrder order{top, wanted.is_exact, out};
    if (!asked) order.pieces_of_shard = (design.users / design.shards / kUsersInPiece) + 1;
    const int64_t pieces =
        asked ? write_requests(*asked, design, runner.cache(), job, observer) : order.pieces_of_shard * design.shards;
    order.user_type = design.user.type;
    runner.run(order.to_task(), std::vector<int64_t>(pieces, 1), "recommending",
               [&](const PieceResult& result) { output.take(result, runner.cache()); });
  };
  in_scratch_run(out, [&](const std::string& scratch) {
    with_runner(stored, job, nullptr, scratch, open_engine, observer, write_lists);
  });
  return output.finish(design, top, observer);
}

bool recommends(const std::string& path) { return models::kind_in_folder(path) == retrieval::kKindName; }

models::Metrics evaluate_recommender(const std::string& path, const Job& job, const EngineOpener& open_engine,
                                     const Observer& observer) {
  if (job.text("label") || job.text("weight") || job.number("threshold")) {
    throw InputError("a model that recommends is scored on events. Leave out --label, --weight and --threshold.");
  }
  keep_private(job, path, "");
  const models::StoredModel stored = models::open_model(path);
  const data::Table table = data::Table::open(job.texts("data"), stored.model.reading(read_options(job)));
  std::ranges::for_each(table.notes(), observer.note);
  if (observer.wants_stop()) throw Interrupted();
  models::Metrics metrics;
  const auto evaluate = [&](PieceRunner& runner) {
    metrics = evaluate_on_events(runner, job, retrieval::Design::of(stored.model, path), table, observer);
  };
  in_scratch_run("", [&](const std::string& scratch) {
    with_runner(stored, job, &table, scratch, open_engine, observer, evaluate);
  });
  return metrics;
}

}  // namespace bivy::train
