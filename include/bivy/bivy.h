#pragma once

// Bivy's C++ API. docs/cpp.md is the manual.

#include "base/version.h"
#include "bivy/optim.h"
#include "bivy/train.h"
#include "graph/control.h"
#include "graph/gradient.h"
#include "graph/ops.h"
#include "nn/activations.h"
#include "nn/arrays.h"
#include "nn/layers.h"
#include "nn/losses.h"
#include "nn/norms.h"
#include "nn/sequences.h"
#include "nn/spatial.h"
#include "session/cluster.h"
#include "session/session.h"
