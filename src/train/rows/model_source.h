#pragma once

#include <functional>
#include <string_view>

#include "data/table/table.h"
#include "models/model.h"
#include "onnx/import.h"
#include "train/options/job.h"

namespace bivy::train {

bool is_onnx(std::string_view path);
/// Whether the model at `path` reads text.
bool has_tokenizer(std::string_view path);

/// Has a model read the job's columns of text, if it names any. One that has no tokenizer refuses them.
void follow_text_options(models::Model& model, const Job& job);

/// Follows those, and makes a model of text that has not been trained ready for use as it is.
void prepare_for_use(models::Model& model, const Job& job);

/// Opens a run folder, a model folder, a checkpoint, a saved model or an ONNX file. Lengths that an ONNX file leaves
/// open are taken from the first row of the job's data. `note` is told how the model differs from such a file. It is
/// prepared for use.
models::TrainedModel open_model(std::string_view path, const Job& job,
                                const std::function<void(std::string_view)>& note = {});
/// The same for training, without reading the weights of a Bivy model into memory.
models::StoredModel open_stored_model(std::string_view path, const Job& job,
                                      const std::function<void(std::string_view)>& note = {});

/// The first chunk of those columns, unless the table has no rows.
std::optional<data::Chunk> first_rows(const data::Table& table, const std::vector<std::string>& columns);

/// Of the first row of the job's data.
onnx::RowShapes row_shapes_in(const Job& job);

}  // namespace bivy::train
