#include "train/rows/model_source.h"

#include <algorithm>

#include "data/storage/storage.h"
#include "data/table/table.h"
#include "features/raw.h"
#include "models/network.h"
#include "models/text/tasks.h"
#include "train/kind/model_kind.h"
#include "train/options/choices.h"
#include "train/run/checkpoint_model.h"

namespace bivy::train {
namespace {

models::TrainedModel import_model(std::string_view path, const Job& job,
                                  const std::function<void(std::string_view)>& note) {
  const onnx::Imported imported = onnx::import_file(std::string(path), row_shapes_in(job));
  if (note) std::ranges::for_each(imported.notes, note);
  if (note && job.has_own_model()) std::ranges::for_each(imported.training_notes, note);
  return models::network(imported.graph, {}, imported.classes);
}

}  // namespace

std::optional<data::Chunk> first_rows(const data::Table& table, const std::vector<std::string>& columns) {
  for (size_t piece = 0; piece < table.pieces().size(); ++piece) {
    if (std::optional<data::Chunk> chunk = table.read(piece, columns)->next()) return chunk;
  }
  return std::nullopt;
}

bool is_onnx(std::string_view path) {
  return (path.ends_with(".onnx") || path.ends_with(".ONNX")) && data::file_info(path).kind != data::FileKind::Folder;
}

bool has_tokenizer(std::string_view path) {
  return !is_onnx(path) && data::exists(path) && !open_model_or_checkpoint(path).model.preprocessing.tokenizer.empty();
}

void follow_text_options(models::Model& model, const Job& job) {
  if (!model.preprocessing.tokenizer.empty()) {
    models::text::read_columns(model, job.texts("text"), job.integer("max_length"));
  } else if (job.integer("max_length") || (!job.texts("text").empty() && !model.preprocessing.raw.empty())) {
    throw InputError(
        "--text and --max-length are for a model that has a tokenizer, and this one has none. Leave them out.");
  }
}

void prepare_for_use(models::Model& model, const Job& job) {
  follow_text_options(model, job);
  if (models::text::is_reader(model)) models::text::use_as_it_is(model);
}

onnx::RowShapes row_shapes_in(const Job& job) {
  return [job](const std::string& input) -> std::optional<Extents> {
    if (job.texts("data").empty()) return std::nullopt;
    const data::Table table = data::Table::open(job.texts("data"), read_options(job));
    std::vector<std::string> columns = table.has_column(input) ? Texts{input} : table.columns();
    std::erase_if(columns, [&](const std::string& column) { return column == job.text("label"); });
    const std::optional<data::Chunk> rows = columns.empty() ? std::nullopt : first_rows(table, columns);
    if (!rows) return std::nullopt;
    // An input without a column of its name may yet take the only column of lists.
    if (columns.size() > 1) {
      std::erase_if(columns, [&](const std::string& name) { return features::first_row_shape(*rows, name).empty(); });
    }
    return columns.size() == 1 ? std::optional(features::first_row_shape(*rows, columns[0])) : std::nullopt;
  };
}

models::TrainedModel open_model(std::string_view path, const Job& job,
                                const std::function<void(std::string_view)>& note) {
  if (is_onnx(path)) return import_model(path, job, note);
  models::TrainedModel trained = load_model_or_checkpoint(path);
  kind_of(trained.model).check_predicts_rows(path);
  prepare_for_use(trained.model, job);
  return trained;
}

models::StoredModel open_stored_model(std::string_view path, const Job& job,
                                      const std::function<void(std::string_view)>& note) {
  if (is_onnx(path)) {
    models::TrainedModel imported = import_model(path, job, note);
    return {std::move(imported.model), sources_of(imported.weights)};
  }
  models::StoredModel stored = open_model_or_checkpoint(path);
  kind_of(stored.model).check_predicts_rows(path);
  return stored;
}

}  // namespace bivy::train
