#include "bivy/optim.h"

#include <limits>

namespace bivy::optim {
namespace {

double checked(const char* name, double value, double limit = std::numeric_limits<double>::infinity()) {
  if (value >= 0 && value < limit) return value;
  throw InputError("an optimizer's {} must be at least 0 and below {}, but is {}.", name, limit, value);
}

Optimizer optimizer(decltype(Optimizer::method) method, double lr, double weight_decay) {
  return {.method = method, .rate = checked("lr", lr), .weight_decay = checked("weight_decay", weight_decay)};
}

struct Adam moments(std::pair<double, double> betas, double eps, bool decoupled_decay) {
  return {checked("beta1", betas.first, 1), checked("beta2", betas.second, 1), checked("eps", eps), decoupled_decay};
}

}  // namespace

Optimizer SGD(double lr, double momentum, bool nesterov, double weight_decay) {
  return optimizer(Sgd{checked("momentum", momentum), nesterov}, lr, weight_decay);
}

Optimizer Adam(double lr, std::pair<double, double> betas, double eps, double weight_decay) {
  return optimizer(moments(betas, eps, false), lr, weight_decay);
}

Optimizer AdamW(double lr, std::pair<double, double> betas, double eps, double weight_decay) {
  return optimizer(moments(betas, eps, true), lr, weight_decay);
}

Optimizer Adagrad(double lr, double eps, double weight_decay) {
  const struct Adagrad method = {checked("eps", eps)};
  return optimizer(method, lr, weight_decay);
}

Optimizer RMSprop(double lr, double alpha, double eps, double weight_decay, double momentum) {
  return optimizer(RmsProp{checked("alpha", alpha, 1), checked("eps", eps), checked("momentum", momentum)}, lr,
                   weight_decay);
}

}  // namespace bivy::optim
