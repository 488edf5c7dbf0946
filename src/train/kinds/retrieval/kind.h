#pragma once

#include "train/kind/model_kind.h"

namespace bivy::train {

/// Two towers that recommend items to users, from a log of events. docs/retrieval.md describes it.
const ModelKind& retrieval_kind();

}  // namespace bivy::train
