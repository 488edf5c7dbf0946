#pragma once

#include "data/table_writer.h"
#include "features/preprocessing.h"

namespace bivy::features {

/// What an Encoder gave, under names that other tools can use. With no tensors, the columns have no rows.
std::vector<data::NewColumn> as_columns(const Preprocessing& preprocessing, const TensorMap& encoded);

}  // namespace bivy::features
