#include "train/model_source.h"

namespace bivy::train {

models::TrainedModel open_model(std::string_view path, const Job& /*job*/) { return models::load_model(path); }

}  // namespace bivy::train
