#include "train/kind/model_kind.h"
#include "train/kinds/imported/kind.h"
#include "train/kinds/retrieval/kind.h"
#include "train/kinds/swivel/kind.h"
#include "train/kinds/tabular/kind.h"

namespace bivy::train {

const std::vector<const ModelKind*>& model_kinds() {
  static const std::vector<const ModelKind*> kKinds = {
      &tabular_kind(),
      &swivel_kind(),
      &retrieval_kind(),
      &imported_kind(),
  };
  return kKinds;
}

}  // namespace bivy::train
