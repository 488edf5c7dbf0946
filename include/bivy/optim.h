#pragma once

#include <utility>

#include "nn/optimizer.h"

// The optimizers under PyTorch's names and defaults, as in `optim::SGD(0.1).minimize(loss)`. Clipping and a schedule
// are fields of the result.
namespace bivy::optim {

// Two of these hide the struct that holds their settings, which is then spelled `struct Adam`.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
// NOLINTBEGIN(readability-identifier-naming)

Optimizer SGD(double lr = 1e-3, double momentum = 0, bool nesterov = false, double weight_decay = 0);
Optimizer Adam(double lr = 1e-3, std::pair<double, double> betas = {0.9, 0.999}, double eps = 1e-8,
               double weight_decay = 0);
Optimizer AdamW(double lr = 1e-3, std::pair<double, double> betas = {0.9, 0.999}, double eps = 1e-8,
                double weight_decay = 1e-2);
Optimizer Adagrad(double lr = 1e-2, double eps = 1e-10, double weight_decay = 0);
Optimizer RMSprop(double lr = 1e-2, double alpha = 0.99, double eps = 1e-8, double weight_decay = 0,
                  double momentum = 0);

// NOLINTEND(readability-identifier-naming)
#pragma GCC diagnostic pop

}  // namespace bivy::optim
