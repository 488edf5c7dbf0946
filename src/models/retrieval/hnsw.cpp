#include "models/retrieval/hnsw.h"

#include <utility>

#include "base/crate.h"
#include "models/retrieval/ragged.h"

namespace bivy::models::retrieval {
namespace {

/// HNSW's M and efConstruction.
constexpr size_t kLinks = 16;
constexpr size_t kBreadthOfBuilding = 96;

void check_memory(bool has_worked) {
  if (!has_worked) {
    throw Error("there is no memory for an index of the items. Give more, or pass --set model.index=false.");
  }
}

}  // namespace

/// The functions of rust/usearch.
struct Hnsw::Library {
  template <typename Signature>
  Signature* get(const char* name) const {
    return crate.function<Signature>(name);
  }
  std::shared_ptr<void> owned(void* graph) const {
    return graph == nullptr ? nullptr : std::shared_ptr<void>(graph, get<void(void*)>("index_free"));
  }

  using Add = bool(void*, uint64_t, const float*);
  using Search = int64_t(void*, const float*, const int32_t*, size_t, int32_t*, size_t);

  Crate crate{"usearch"};
  Add* add = get<Add>("index_add");
  Search* search = get<Search>("index_search");
};

void Hnsw::check_available() { const Library library; }

Hnsw::Hnsw(int64_t width, int64_t room, int threads)
    : library_(std::make_shared<const Library>()),
      graph_(library_->owned(library_->get<void*(size_t, size_t, size_t, size_t, size_t)>("index_new")(
          width, kLinks, kBreadthOfBuilding, room, threads))) {
  check_memory(graph_ != nullptr);
}

Hnsw::Hnsw(int64_t width, int64_t size, Tensor saved)
    : library_(std::make_shared<const Library>()),
      saved_(std::move(saved)),
      graph_(library_->owned(library_->get<void*(size_t, size_t, const std::byte*, size_t)>("index_view")(
          width, size, saved_.bytes().data(), saved_.bytes().size()))) {
  if (!graph_) refuse_damaged("index");
}

void Hnsw::add(int32_t item, std::span<const float> vector) {
  check_memory(library_->add(graph_.get(), item, vector.data()));
}

Tensor Hnsw::save() const {
  const size_t size = library_->get<size_t(void*)>("index_size_saved")(graph_.get());
  Tensor saved(DType::Int32, {static_cast<int64_t>((size + sizeof(int32_t) - 1) / sizeof(int32_t))});
  check_memory(library_->get<bool(void*, std::byte*, size_t)>("index_save")(graph_.get(), saved.bytes().data(), size));
  return saved;
}

std::vector<int32_t> Hnsw::search(std::span<const float> query, std::span<const int32_t> excluded,
                                  int64_t breadth) const {
  std::vector<int32_t> items(breadth);
  const int64_t found =
      library_->search(graph_.get(), query.data(), excluded.data(), excluded.size(), items.data(), items.size());
  if (found < 0) throw Error("the index of the items could not be searched.");
  items.resize(found);
  return items;
}

}  // namespace bivy::models::retrieval
