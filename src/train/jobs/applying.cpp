#include "train/jobs/applying.h"

#include <fmt/format.h>

#include "base/limits.h"
#include "data/storage/scratch_folder.h"
#include "models/network.h"
#include "models/packed_bytes.h"
#include "models/predictor.h"
#include "train/coordinator/pool_runner.h"
#include "train/jobs/parts_folder.h"
#include "train/jobs/scratch_run.h"
#include "train/rows/apply_work.h"
#include "train/rows/applying.h"
#include "train/rows/bad_rows.h"

namespace bivy::train {
namespace {

/// What the results go into.
struct Collector {
  Collector(const models::Model& model, const Apply& order, const Job& job) : bad_rows(job) {
    if (order.task == Apply::Task::Evaluate) {
      score.emplace(model);
    } else if (order.keeps_parts()) {
      parts.emplace(order.out);
    } else if (!order.out.empty()) {
      writer.emplace(order.out);
    }
  }

  /// The next piece's.
  void take(const PieceResult& result, const std::string& cache) {
    if (std::string_view findings = result.findings; score) {
      score->merge(findings);
    } else if (!findings.empty()) {
      add_importance(models::take_array<double>(findings));
    }
    if (result.rows > 0 && (parts || writer)) take_part(cache, pieces);
    ++pieces;
    rows += result.rows;
    seen += result.irregularities;
    features::add_counts(counts, result.counts);
    for (const std::string& fault : std::exchange(seen.bad_rows, {})) bad_rows.add(fault);
  }

  void add_importance(const std::vector<double>& sums) {
    importance.resize(std::max(importance.size(), sums.size()));
    for (size_t i = 0; i < sums.size(); ++i) importance[i] += sums[i];
  }

  void take_part(const std::string& cache, int64_t piece) {
    if (parts) {
      parts->take_from(cache, piece);
      return;
    }
    writer->append(part_file_in(cache, piece));
    data::remove_tree(part_file_in(cache, piece));
  }

  void finish_output(const Observer& observer) {
    if (writer) {
      writer->finish();
      std::ranges::for_each(writer->notes(), observer.note);
    }
    if (parts) parts->finish();
  }

  BadRows bad_rows;
  std::optional<models::Score> score;
  std::optional<PartsFolder> parts;
  std::optional<data::TableWriter> writer;
  int64_t pieces = 0;
  int64_t rows = 0;
  data::Irregularities seen;
  features::ColumnCounts counts;
  std::vector<double> importance;
};

void apply_on_workers(const models::TrainedModel& trained, const data::Table& table, const Apply& order, const Job& job,
                      const EngineOpener& open_engine, const Observer& observer, Collector& into) {
  const std::unique_ptr<launch::Engine> engine = open_engine(job);
  RunFolder folder(job);
  const std::string cache = folder.paths().cache();
  models::save_model_file(model_file_in(cache), trained);
  WorkerPool pool(pool_settings(job), *engine, folder, observer);
  PoolRunner runner(pool, observer);
  runner.read(table, order, std::ssize(table.pieces()), "reading",
              [&](const PieceResult& result) { into.take(result, cache); });
}

/// Otherwise one thread reads, and all share the model's work. That leaves them idle if the model is light, but it
/// needs only one packed copy of the weights, and no file for each piece.
bool gives_each_thread_pieces(const models::Model& model, const data::Table& table, const Apply& order, int threads) {
  constexpr int64_t kMostDenseNumbers = 4'000'000;
  constexpr int64_t kLeastPieceBytes = int64_t{1} << 20;
  int64_t dense_numbers = 0;
  for (const auto& [name, variable] : model.graph.variables()) {
    if (variable.update != Variable::Update::Lazy) dense_numbers += element_count(variable.shape);
  }
  const int64_t pieces = std::ssize(table.pieces());
  int64_t bytes = 0;
  for (const data::Piece& piece : table.pieces()) bytes += piece.bytes;
  // A score's batches must not depend on how the files are cut.
  return order.task != Apply::Task::Evaluate && threads > 1 && pieces >= threads &&
         bytes >= pieces * kLeastPieceBytes && dense_numbers <= kMostDenseNumbers;
}

void apply_on_threads(const models::TrainedModel& trained, const data::Table& table, const Apply& order,
                      ThreadPool& pool, const models::Device& device, const Observer& observer, Collector& into) {
  const data::ScratchFolder scratch(order.out.empty() ? std::nullopt : std::optional(order.out));
  const Work work = apply_work(order, trained, table, scratch.path(), device);
  const int64_t pieces = std::ssize(table.pieces());
  const auto check_in = [&] {
    if (observer.wants_stop()) throw Interrupted();
  };
  // One task takes in the last round's results while the rest make the next's.
  std::vector<PieceResult> last;
  for (int64_t first = 0; into.pieces < pieces; first += std::ssize(last)) {
    std::vector<PieceResult> next(std::min(pieces - first, int64_t{4} * pool.size()));
    pool.run(1 + std::ssize(next), [&](int64_t task) {
      if (task > 0) {
        next[task - 1] = work(first + task - 1, check_in);
        return;
      }
      for (const PieceResult& result : last) into.take(result, scratch.path());
    });
    last = std::move(next);
  }
}

/// On workers, for which a scratch folder stands as the run's.
void apply_elsewhere(const models::TrainedModel& trained, const data::Table& table, Apply order, Job job,
                     const EngineOpener& open_engine, const Observer& observer, Collector& into) {
  order.table = table.serialize();
  in_scratch_run(order.out, [&](const std::string& scratch) {
    job.set("out", scratch);
    apply_on_workers(trained, table, order, job, open_engine, observer, into);
  });
}

/// Does the pieces that are `left`. With none, the output still gets its columns.
void finish_here(models::Predictor& predictor, const Apply& order, Range left, Collector& all) {
  if (!all.score && order.out.empty()) all.rows += predictor.weigh_columns(left);
  if (all.parts && all.rows == 0) all.writer.emplace(parquet_part_in(order.out, 0));
  if (all.writer && all.rows == 0) all.rows = write_rows(predictor, order, left, *all.writer);
  features::add_counts(all.counts, predictor.take_counts());
  all.add_importance(predictor.take_importance());
}

}  // namespace

Applied apply_model(const models::TrainedModel& trained, const data::Table& table, Apply order, const Job& job,
                    const EngineOpener& open_engine, const Observer& observer) {
  const bool is_here = job.text("on") == "local" && job.integer("workers") == 1 && !job.text("memory");
  if (!is_here && models::fixed_batch(trained.model.graph) > 1 && order.task == Apply::Task::Evaluate) {
    throw InputError("the model takes a fixed number of rows at a time, which workers cannot share. Use one process.");
  }
  ThreadPool pool(is_here ? static_cast<int>(job.integer("threads").value_or(usable_cores())) : 1);
  // With workers, only they need have the device.
  const models::Device device = models::open_device(is_here ? *job.text("device") : "cpu");
  if (order.keeps_parts()) order.out = data::join_path(data::absolute_path(order.out), "");
  order.skips_bad_rows = job.text("bad_rows").has_value();
  Collector all(trained.model, order, job);
  models::Predictor predictor(trained, table, pool,
                              if_wanted(order, [&](const std::string& fault) { all.bad_rows.add(fault); }), device);
  const bool is_by_thread = is_here && gives_each_thread_pieces(trained.model, table, order, pool.size());
  if (!is_here || is_by_thread) {
    // Asking makes a signal a request to stop, so that from here on it leaves nothing behind.
    if (observer.wants_stop()) throw Interrupted();
    if (all.parts) order.probe = all.parts->write_probe();
  }
  if (is_by_thread) apply_on_threads(trained, table, order, pool, device, observer, all);
  if (!is_here) apply_elsewhere(trained, table, order, job, open_engine, observer, all);
  const Range left{0, is_here && !is_by_thread ? std::ssize(table.pieces()) : 0};
  if (all.score && is_here) all.score = predictor.evaluate(left, order.by);
  finish_here(predictor, order, left, all);
  if (order.task != Apply::Task::Transform) features::check_for_mismatch(trained.model.preprocessing, all.counts);
  all.bad_rows.finish(all.score ? all.score->rows() : all.rows, observer);
  all.finish_output(observer);
  all.seen += predictor.take_irregularities();
  std::ranges::for_each(all.seen.notes(), observer.note);
  return {all.rows, all.score ? std::optional(all.score->metrics()) : std::nullopt,
          models::importance_from(all.importance, all.rows, trained.model.preprocessing)};
}

}  // namespace bivy::train
