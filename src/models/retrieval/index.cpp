#include "models/retrieval/index.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/crate.h"
#include "models/retrieval/ragged.h"

namespace bivy::models::retrieval {
namespace {

/// HNSW's M and efConstruction.
constexpr size_t kLinks = 16;
constexpr size_t kBreadthOfBuilding = 64;

/// Of the rows, without their last elements.
double usual_norm(const Tensor& vectors) {
  double squares = 1e-12;
  for (int64_t row = 0; row < vectors.rows(); ++row) {
    const std::span<const float> own =
        vectors.values<float>().subspan(row * vectors.shape()[1], vectors.shape()[1] - 1);
    squares += dot(own, own);
  }
  return std::sqrt(squares / static_cast<double>(vectors.rows()));
}

std::vector<float> mean_row(const Tensor& vectors) {
  std::vector<double> sums(vectors.shape()[1]);
  for (size_t i = 0; const float value : vectors.values<float>()) sums[i++ % sums.size()] += value;
  for (double& sum : sums) sum /= static_cast<double>(vectors.rows());
  return {sums.begin(), sums.end()};
}

}  // namespace

/// The functions of rust/usearch.
struct Index::Library {
  template <typename Signature>
  Signature* get(const char* name) const {
    return crate.function<Signature>(name);
  }
  std::shared_ptr<void> owned(void* graph) const {
    return graph == nullptr ? nullptr : std::shared_ptr<void>(graph, get<void(void*)>("index_free"));
  }

  using Search = int64_t(void*, const float*, const int32_t*, size_t, int32_t*, size_t);

  Crate crate{"usearch"};
  Search* search = get<Search>("index_search");
};

void Index::check_available() { const Library library; }

float Index::popularity_weight(const Tensor& items, const Tensor& queries) {
  return static_cast<float>(std::clamp(std::sqrt(usual_norm(items) / usual_norm(queries)) / 2, 1e-3, 1.0));
}

Tensor Index::build(const Tensor& items, float weight, ThreadPool& pool, const std::function<void()>& check_in) {
  const auto check = [](bool has_worked) {
    if (!has_worked)
      throw Error("there is no memory for an index of the items. Give more, or pass --set model.index=false.");
  };
  const Library library;
  const int64_t width = items.shape()[1];
  const std::shared_ptr<void> graph = library.owned(library.get<void*(size_t, size_t, size_t, size_t, size_t)>(
      "index_new")(width, kLinks, kBreadthOfBuilding, items.rows(), pool.size()));
  check(graph != nullptr);
  auto* const add = library.get<bool(void*, uint64_t, const float*)>("index_add");
  // Taking it away changes all of a query's scores alike.
  const std::vector<float> mean = mean_row(items);
  constexpr int64_t kItemsBetweenCheckIns = 4096;
  for (int64_t first = 0; first < items.rows(); first += kItemsBetweenCheckIns) {
    check_in();
    pool.run(std::min(kItemsBetweenCheckIns, items.rows() - first), [&](int64_t i) {
      std::vector<float> placed(width);
      std::ranges::transform(items.values<float>().subspan((first + i) * width, width), mean, placed.begin(),
                             std::minus());
      placed.back() *= weight;
      check(add(graph.get(), first + i, placed.data()));
    });
  }

  const size_t size = library.get<size_t(void*)>("index_size_saved")(graph.get());
  Tensor saved(DType::Int32, {static_cast<int64_t>((size + sizeof(int32_t) - 1) / sizeof(int32_t))});
  check(library.get<bool(void*, std::byte*, size_t)>("index_save")(graph.get(), saved.bytes().data(), size));
  return saved;
}

Index::Index(Tensor saved, Tensor items, float weight)
    : library_(std::make_shared<const Library>()),
      saved_(std::move(saved)),
      items_(std::move(items)),
      weight_(weight),
      graph_(library_->owned(library_->get<void*(size_t, size_t, const std::byte*, size_t)>("index_view")(
          items_.shape()[1], items_.rows(), saved_.bytes().data(), saved_.bytes().size()))) {
  if (!graph_) refuse_damaged("index");
}

std::vector<Found> Index::best(std::span<const float> query, std::span<const int32_t> excluded, int64_t count,
                               int64_t breadth) const {
  std::vector<int32_t> items(breadth);
  std::vector<float> placed(query.begin(), query.end());
  placed.back() /= weight_;
  const int64_t found =
      library_->search(graph_.get(), placed.data(), excluded.data(), excluded.size(), items.data(), items.size());
  if (found < 0) throw Error("the index of the items could not be searched.");
  std::vector<Found> list;
  for (const int32_t item : std::span(items).first(std::min(found, count))) {
    if (item < 0 || item >= items_.rows()) refuse_damaged("index");
    list.push_back({item, dot(query, items_.values<float>().subspan(item * query.size(), query.size()))});
  }
  std::ranges::sort(list, std::less());
  return list;
}

}  // namespace bivy::models::retrieval
