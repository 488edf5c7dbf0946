#include "train/validator.h"

#include <numeric>

#include "net/communicator.h"

namespace bivy::train {
namespace {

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
    : model_(model),
      group_(group),
      weights_(std::move(weights)),
      forward_(model.graph, models::Score(model).outputs(), weights_, backend),
      loader_(std::move(rows), {.batch = forward_.rows_at_once() * group.size(), .shuffle = false}, group.rank(),
              group.size()) {}

models::Metrics Validator::run(const std::function<void()>& check_in) {
  models::Score own(model_);
  for (int64_t step = 0; step < loader_.steps_per_epoch(); ++step) {
    const TensorMap& rows = loader_.next().rows;
    if (const int64_t count = rows.begin()->second.rows(); count > 0) own.add(forward_.run(rows, count), rows);
    check_in();
  }
  models::Score all(model_);
  for (const std::string& part : exchange(own.to_bytes(), group_)) all.merge(part);
  return all.metrics();
}

}  // namespace bivy::train
