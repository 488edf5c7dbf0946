#include "train/kinds/tabular/warm_start.h"

#include <fmt/format.h>

#include "base/text.h"
#include "features/kinds/category.h"
#include "features/kinds/category_growth.h"
#include "features/verdict.h"
#include "train/kinds/tabular/settings.h"
#include "train/kinds/tabular/statistics.h"
#include "train/options/choices.h"

namespace bivy::train {
namespace {

/// Row i of the result is row `sources[i]` of `old`. Those mostly follow each other, and are read in runs.
TensorSource rearranged(const TensorSource& old, std::vector<int64_t> sources) {
  Extents shape = old.shape_of_rows(std::ssize(sources));
  return {old.dtype, std::move(shape), [old, sources = std::move(sources)](Range rows) {
            Tensor part(old.dtype, old.shape_of_rows(rows.size()));
            auto next = part.bytes().begin();
            for (int64_t first = rows.begin, end = first + 1; first < rows.end; first = end++) {
              while (end < rows.end && sources[end] == sources[end - 1] + 1) ++end;
              const Tensor run = old.read({sources[first], sources[end - 1] + 1});
              next = std::ranges::copy(run.bytes(), next).out;
            }
            return part;
          }};
}

/// Settles the job's options, of which only those that add no variable may differ from the model's.
void keep_shape(Job& job, tabular::Architecture& architecture, const features::Preprocessing& preprocessing,
                int64_t rows) {
  const features::Layout layout = preprocessing.layout();
  const bool has_tables = !layout.ids.empty() || !layout.bags.empty() || !layout.keys.empty();
  const tabular::Part& first = architecture.parts[0];
  job.fill("model.hidden", first.hidden);
  job.fill("model.ensemble", first.ensemble);
  job.fill("model.activation", first.activation);
  if (has_tables) job.fill("model.dim", first.dim);
  const auto is_single = [](const std::array<int32_t, 2>& pair) { return pair[0] == pair[1]; };
  job.fill("model.crosses", int64_t{std::ranges::count_if(architecture.crosses.pairs, is_single)});
  settle_tabular(job, preprocessing, rows);
  const tabular::Part asked = tabular_part(job);
  if (asked.hidden != first.hidden || asked.ensemble != first.ensemble || asked.activation != first.activation ||
      (has_tables && asked.dim != first.dim) ||
      tabular::choose_crosses(preprocessing, *job.integer("model.crosses"), rows).pairs.size() !=
          architecture.crosses.pairs.size()) {
    throw InputError(
        "--init-from: the model keeps its shape. Leave out model.hidden, model.dim, model.activation, "
        "model.crosses and model.ensemble.");
  }
  if (architecture.parts.size() > 1) return;  // each keeps the dropout that it was tuned to
  architecture.parts[0].dropout = asked.dropout;
  architecture.parts[0].id_dropout = asked.id_dropout;
}

void allow_negative_amounts(const tabular::Architecture& architecture, features::Preprocessing& preprocessing,
                            const features::Profile& profile, const Job& job) {
  for (features::Label* label : preprocessing.labels()) {
    const features::ColumnProfile* column = profile.column(label->column);
    const bool has_negative = column != nullptr && column->negative;
    if (has_negative && std::ranges::count(architecture.logged_labels, label->column) > 0) {
      throw InputError(
          "{}, but the model can only predict amounts that are not negative. Train a new one, without --init-from.",
          holds(*column, column->negative));
    }
    if (has_negative || job.streams()) label->is_never_negative = false;
  }
}

/// The statistics are found by ids. A value that got one of its own would lose what was counted under a shared id, and
/// a longer vocabulary would move the hashed values.
bool has_counted_shared_ids(const features::Feature& feature) {
  constexpr double kFewRows = 0.01;
  const auto* category = feature.as<features::CategoryFeature>();
  if (category == nullptr) return false;
  const bool pools_rare_values =
      category->concealed.empty() && feature.distribution && feature.distribution->unseen > kFewRows;
  return category->buckets > 0 || pools_rare_values;
}

void refuse_new_keyed_tables(const features::Preprocessing& preprocessing, const features::Settings& settings) {
  const std::vector<features::Layout::Keyed> keyed = preprocessing.layout().keys;
  for (const features::Feature& feature : preprocessing.features) {
    if (settings.of(feature.column).encoding != features::Encoding::Keyed) continue;
    if (std::ranges::count(keyed, feature.column, &features::Layout::Keyed::column) > 0) continue;
    throw InputError(
        "--init-from: column {} has no keyed table, and the model keeps its shape. Train a new one, or leave out the "
        "column's settings.",
        quote(feature.column));
  }
}

}  // namespace

bool continue_tabular(models::StoredModel& trained, Job& job, const features::Profile& profile,
                      const Observer& observer) {
  features::Preprocessing& preprocessing = trained.model.preprocessing;
  std::optional<tabular::Architecture> architecture = tabular::Architecture::of(trained.model);
  if (!architecture) return false;
  const features::Layout before = preprocessing.layout();
  keep_shape(job, *architecture, preprocessing, profile.rows());
  allow_negative_amounts(*architecture, preprocessing, profile, job);
  complete_objectives(preprocessing, job);
  features::Settings settings = column_settings(job);
  refuse_new_keyed_tables(preprocessing, settings);
  for (const auto& [slot, other] : architecture->crosses.pairs) {
    const std::string& column = before.ids[slot].column;
    if (has_counted_shared_ids(*std::ranges::find(preprocessing.features, column, &features::Feature::column))) {
      settings.columns[column].max_vocabulary = 0;
    }
  }

  std::vector<int64_t> sources;
  int64_t first = 0;
  for (size_t slot = 0; const std::vector<int32_t>& ids : grow_vocabularies(preprocessing, profile, settings)) {
    for (const int32_t id : ids) sources.push_back(first + id);
    const features::Layout::Id& old = before.ids[slot++];
    first += old.size;
    if (const int64_t added = std::ssize(ids) - old.size; added > 0) {
      observer.note(fmt::format("Column {} has {}.", quote(old.column), counted(added, "new value")));
    }
  }
  for (size_t part = 0; part < architecture->parts.size() && !sources.empty(); ++part) {
    TensorSource& table = trained.weights.at(architecture->prefix_of(part) + tabular::kEmbedding);
    table = rearranged(table, sources);
  }
  architecture->crosses.rows = can_count_crosses(job) ? profile.rows() : 0;
  architecture->build(trained.model);
  return true;
}

}  // namespace bivy::train
