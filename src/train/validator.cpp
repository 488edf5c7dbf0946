#include "train/validator.h"

#include <numeric>

#include "net/communicator.h"

namespace bivy::train {
namespace {

constexpr int64_t kRowsAtOnce = 512;

/// Every worker's `own`, in rank order.
std::vector<std::string> exchange(const std::string& own, net::Communicator& group) {
  std::vector<size_t> sizes(group.size());
  sizes[group.rank()] = own.size();
  group.all_gather(std::as_writable_bytes(std::span(sizes)), std::vector(sizes.size(), sizeof(size_t)));
  std::vector<size_t> starts(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), size_t{0});
  std::string whole(starts.back() + sizes.back(), '\0');
  whole.replace(starts[group.rank()], own.size(), own);
  group.all_gather(std::as_writable_bytes(std::span(whole)), sizes);
  std::vector<std::string> parts(sizes.size());
  for (size_t rank = 0; rank < sizes.size(); ++rank) parts[rank] = whole.substr(starts[rank], sizes[rank]);
  return parts;
}

}  // namespace

Validator::Validator(const models::Model& model, TensorMap weights, data::Cache rows, Backend& backend,
                     net::Communicator& group)
    : label_(model.preprocessing.label),
      group_(group),
      weights_(std::move(weights)),
      loader_(std::move(rows), {.batch = kRowsAtOnce * group.size(), .shuffle = false}, group.rank(), group.size()),
      predict_({model.graph.output(models::kPrediction)}, {}, {backend, weights_}) {}

models::Metrics Validator::run(const std::function<void()>& check_in) {
  models::Score own(label_);
  for (int64_t step = 0; step < loader_.steps_per_epoch(); ++step) {
    const TensorMap& rows = loader_.next().rows;
    own.add(predict_.run(rows)[0], rows);
    check_in();
  }
  models::Score all(label_);
  for (const std::string& part : exchange(own.to_bytes(), group_)) all.merge(part);
  return all.metrics();
}

}  // namespace bivy::train
