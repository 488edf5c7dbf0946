#pragma once

#include "features/preprocessing.h"
#include "onnx/export/builder.h"

namespace bivy::onnx::exporting {

/// Adds an input for each feature's column, and gives the tensors that features::Encoder makes of them.
std::map<std::string, Wire> encode_columns(const std::vector<features::Feature>& features, const Dim& batch,
                                           Builder& builder);

}  // namespace bivy::onnx::exporting
