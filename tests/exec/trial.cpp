#include "exec/trial.h"

#include <array>
#include <limits>

#include "base/range.h"
#include "exec/function.h"
#include "support/group.h"
#include "support/reference.h"

namespace bivy::testing {
namespace {

template <typename T>
std::vector<T> extremes() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {T(0), T(1), T(-1), Limits::max(), Limits::lowest()};
  if constexpr (std::is_same_v<T, float>) {
    values.insert(values.end(), {NAN, INFINITY, -INFINITY, Limits::min(), 1e-40F, 1e-6F, -1e-6F, 0.5F, 20, -20, 88, -88,
                                 100, -100, 5e4F, 3e9F, -3e9F, 1e20F});
  }
  return values;
}

::testing::AssertionResult near(const Tensor& actual, const Tensor& expected, double slack) {
  if (actual == expected) return ::testing::AssertionSuccess();
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << "has the shape " << to_string(actual.shape()) << " or another type";
  }
  if (actual.dtype() != DType::Float32) return ::testing::AssertionFailure() << "holds other integers";
  const float* next = actual.values<float>().data();
  for (const float wanted : expected.values<float>()) {
    const float got = *next++;
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (std::isfinite(wanted) && std::abs(got - wanted) <= slack + (1e-5 * std::abs(wanted))) continue;
    return ::testing::AssertionFailure() << "holds " << got << " and not " << wanted << " at "
                                         << next - 1 - actual.values<float>().data();
  }
  return ::testing::AssertionSuccess();
}

}  // namespace

Tensor share(const Tensor& whole, const Shape& shape, int rank, int workers, int64_t batch) {
  const auto counts_rows = [](const Dim& dim) {
    return dim != 0 && dim.divided_by(kBatch).value_or(dim).fixed() && !dim.fixed();
  };
  const size_t axis = std::ranges::find_if(shape, counts_rows) - shape.begin();
  if (axis == shape.size() || workers == 1 || batch == 0) return whole;
  const Range rows = share_of(batch, rank, workers);
  Extents extents = whole.shape();
  const int64_t row_bytes = element_count(std::span(extents).subspan(axis)) / batch * size_of(whole.dtype());
  extents[axis] = extents[axis] / batch * rows.size();
  const Tensor part(whole.dtype(), extents);
  for (int64_t outer = 0; outer < element_count(std::span(extents).first(axis)); ++outer) {
    std::copy_n(whole.bytes().data() + (((outer * batch) + rows.begin) * row_bytes), rows.size() * row_bytes,
                part.bytes().data() + (outer * rows.size() * row_bytes));
  }
  return part;
}

int64_t Trial::pick(int64_t bound) { return random_below(seed_, draws_++, bound); }

Value Trial::feed(const Shape& shape, const Tensor& tensor) {
  const std::string name = "x" + std::to_string(feeds.size());
  feeds[name] = tensor;
  return graph.input(name, shape, tensor.dtype());
}

Value Trial::input(const Shape& shape, DType dtype, double low, double high) {
  const Tensor tensor(dtype, fixed_extents(substitute(shape, {{kBatch, batch}})).value());
  with_type(dtype, [&]<typename T>(T) {
    const std::vector<T> odd = extremes<T>();
    for (T& element : tensor.values<T>()) {
      const double real = low + ((high - low) * random_unit(seed_, draws_++));
      element = static_cast<T>(dtype == DType::Float32 ? real : dtype == DType::Bool ? pick(2) : pick(19) - 9);
      if (extreme && pick(2) == 0) element = odd[pick(std::ssize(odd))];
    }
  });
  return feed(shape, tensor);
}

Value Trial::ids(const Shape& shape, const Dim& bound, DType dtype) {
  reference::Array array(dtype, fixed_extents(substitute(shape, {{kBatch, batch}})).value());
  const int64_t limit = length(bound);
  for (reference::Number& id : array.values) id = pick(limit);
  return feed(shape, array.rounded());
}

Outcome Trial::on_reference() const {
  reference::Interpreter interpreter(graph, seed_);
  Outcome outcome;
  for (int step = 0; step < steps; ++step) {
    const std::vector<reference::Array> results = interpreter.run(fetches, reference::widened(feeds), targets);
    for (size_t i = 0; i < fetches.size(); ++i) {
      outcome.push_back({"fetch " + std::to_string(i), fetches[i].shape(), results[i].rounded()});
    }
  }
  for (const auto& [name, value] : interpreter.variables) outcome.push_back({name, {}, value.rounded()});
  return outcome;
}

std::vector<Outcome> Trial::on_cpu(const Setting& setting) const {
  std::vector<Outcome> outcomes(setting.workers);
  const auto work = [&](net::Communicator& group) {
    ThreadPool pool(setting.threads);
    const std::unique_ptr<Backend> backend = setting.make_backend(pool);
    TensorMap variables;
    initialize(graph, seed_, variables);
    backend->keep(variables, "");
    TensorMap own;
    for (int id = 0; id < graph.size(); ++id) {
      if (graph.node(id).op != Op::Input) continue;
      const auto& name = graph.node(id).get<std::string>("name");
      own[name] = share(feeds.at(name), graph.type({id, 0}).shape, group.rank(), group.size(), batch);
    }
    exec::Function function(fetches, targets, {*backend, variables, &group, setting.optimizations, setting.numerics});
    Outcome& outcome = outcomes[group.rank()];
    for (int step = 0; step < steps; ++step) {
      for (const Tensor& result : function.run(own, group.size() > 1 ? batch : 0))
        outcome.push_back({.value = result.clone()});
    }
    backend->settle();
    for (const auto& [name, value] : variables) outcome.push_back({name, {}, value});
  };
  net::Communicator alone;
  setting.workers == 1 ? work(alone) : run_group(setting.workers, net::TransportChoice::Tcp, work);
  return outcomes;
}

::testing::AssertionResult Trial::gives(const Outcome& expected, const Setting& setting, double slack) const {
  const Optimizations& passes = setting.optimizations;
  auto failure = ::testing::AssertionFailure()
                 << batch << " rows, " << setting.workers << " workers, " << setting.threads << " threads, passes "
                 << passes.simplify << " " << passes.fuse << " " << passes.reuse_memory << " " << passes.band << ": ";
  std::vector<Outcome> outcomes;
  try {
    outcomes = on_cpu(setting);
  } catch (const Error& error) {
    return failure << error.what();
  }
  for (int rank = 0; rank < setting.workers; ++rank) {
    for (size_t i = 0; i < expected.size(); ++i) {
      const Result& got = outcomes[rank].at(i);
      const auto close =
          near(got.value, share(expected[i].value, expected[i].shape, rank, setting.workers, batch), slack);
      if (!close) return failure << "on worker " << rank << ", " << expected[i].name << " " << close.message();
      if (!got.name.empty() && got.value != outcomes[0][i].value)
        return failure << got.name << " differs among workers";
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace bivy::testing
