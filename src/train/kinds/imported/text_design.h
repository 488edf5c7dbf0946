#pragma once

#include <memory>

#include "train/prepare/design.h"

namespace bivy::train {

/// For a job whose model has a tokenizer.
std::unique_ptr<Design> text_design(const Job& job);

}  // namespace bivy::train
