#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <functional>

#include "base/limits.h"
#include "base/text.h"
#include "cli/commands.h"
#include "data/find_files.h"
#include "features/fit.h"
#include "features/inspect.h"
#include "models/predictor.h"
#include "train/job/choices.h"
#include "train/job/defaults.h"

namespace bivy::cli {
namespace {

void print_notes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) fmt::println(stderr, "{}", note);
}

data::Table open_table(const train::Job& job, const data::ReadOptions& options) {
  data::Table table = data::Table::open(job.texts("data"), options);
  print_notes(table.notes());
  return table;
}

int threads_for(const train::Job& job) { return static_cast<int>(job.integer("threads").value_or(usable_cores())); }

void refuse_to_replace_input(const train::Job& job, const std::string& out) {
  if (!data::exists(out)) return;
  for (const data::FileInfo& input : data::find_files(job.texts("data"))) {
    if (std::filesystem::equivalent(data::absolute_path(input.path), data::absolute_path(out))) {
      throw InputError("--out: {} is among the data, and would be replaced. Name another file.", out);
    }
  }
}

/// Gives what `use(predictor, table)` does.
template <typename Use>
auto with_predictor(const std::string& run, const train::Job& job, const data::ReadOptions& options, const Use& use) {
  models::TrainedModel trained = models::load_model(run);
  const data::Table table = open_table(job, trained.model.reading(options));
  ThreadPool pool(threads_for(job));
  models::Predictor predictor(std::move(trained), pool);
  const auto result = use(predictor, table);
  print_notes(predictor.irregularities().notes());
  return result;
}

// Piece by piece and merged in order, as training does it, so that the two agree.
features::Profile profile_of(const data::Table& table, const features::Settings& settings, ThreadPool& pool) {
  const features::Profile empty(table.columns(), settings);
  features::Profile whole = empty;
  data::Irregularities seen;
  for (int64_t first = 0; first < std::ssize(table.pieces()); first += pool.size()) {
    const int64_t count = std::min<int64_t>(pool.size(), std::ssize(table.pieces()) - first);
    std::vector parts(count, std::pair(empty, data::Irregularities()));
    pool.run(count, [&](int64_t i) {
      parts[i].second =
          table.each_chunk(first + i, table.columns(), [&](const data::Chunk& chunk) { parts[i].first.add(chunk); });
    });
    for (const auto& [profile, irregularities] : parts) {
      whole.merge(profile);
      seen += irregularities;
    }
  }
  print_notes(seen.notes());
  return whole;
}

}  // namespace

void predict_command(const std::string& run, const train::Job& job, const std::vector<std::string>& keep,
                     const std::string& out) {
  refuse_to_replace_input(job, out);
  data::ReadOptions options = train::read_options(job);
  options.keep_empty_rows = true;  // or the predictions after one would stand against the wrong rows
  const int64_t rows = with_predictor(run, job, options, [&](models::Predictor& predictor, const data::Table& table) {
    return predictor.predict(table, keep, out);
  });
  fmt::println(stderr, "Wrote {} to {}.", counted(rows, "row"), out);
}

void evaluate_command(const std::string& run, const train::Job& job, bool as_json) {
  const models::Metrics metrics =
      with_predictor(run, job, train::read_options(job), std::mem_fn(&models::Predictor::evaluate));
  fmt::println(
      "{}", as_json ? metrics.to_json().dump() : fmt::format("{}: {}", counted(metrics.rows, "row"), metrics.text()));
}

void inspect_command(train::Job job, bool as_json) {
  const data::Table table = open_table(job, train::read_options(job));
  train::match_column_names(job, table);
  const features::Settings settings = train::column_settings(job);
  ThreadPool pool(threads_for(job));
  const features::Profile profile = profile_of(table, settings, pool);
  const Json inspection =
      features::inspect(profile, settings, train::settle_fitting(job, profile.rows(), std::ssize(table.columns())));
  fmt::print("{}", as_json ? inspection.dump() + "\n" : features::inspection_text(inspection));
}

}  // namespace bivy::cli
