#include "train/run/trial_file.h"

#include <array>
#include <utility>

#include "data/storage/safetensors.h"

namespace bivy::train {
namespace {

constexpr std::string_view kWeightsPrefix = "weights/";
constexpr auto kTrialParts = std::to_array<std::pair<std::string_view, TensorMap TrialFile::*>>(
    {{kWeightsPrefix, &TrialFile::weights}, {"rows/", &TrialFile::rows}, {"results/", &TrialFile::results}});

}  // namespace

std::string TrialFile::path_of(const RunPaths& paths, const std::string& name) {
  return data::join_path(paths.trials(), name + ".safetensors");
}

TrialFile TrialFile::read(const std::string& path) {
  TrialFile file;
  for (const auto& [name, source] : data::open_safetensors(path, /*verify=*/false)) {
    for (const auto& [prefix, part] : kTrialParts) {
      if (prefix != kWeightsPrefix && name.starts_with(prefix))
        (file.*part)[name.substr(prefix.size())] = source.copy();
    }
  }
  return file;
}

TensorSources TrialFile::weights_in(const std::string& path) {
  TensorSources weights;
  for (const auto& [name, source] : data::open_safetensors(path, /*verify=*/true)) {
    if (!name.starts_with(kWeightsPrefix)) continue;
    const auto read = [path, key = name](Range rows) {
      return data::open_safetensors(path, /*verify=*/false).at(key).copy(rows);
    };
    weights.try_emplace(name.substr(kWeightsPrefix.size()), source.dtype, source.shape, read);
  }
  return weights;
}

void TrialFile::write(const std::string& path) const {
  TensorMap all;
  for (const auto& [prefix, part] : kTrialParts) {
    for (const auto& [name, tensor] : this->*part) all[std::string(prefix) + name] = tensor;
  }
  data::write_safetensors(path, all);
}

}  // namespace bivy::train
