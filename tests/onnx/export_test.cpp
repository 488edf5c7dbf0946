// The Python tests run exported models in ONNX Runtime. This is what they cannot reach with a small model.
#include "onnx/export.h"

#include <gtest/gtest.h>

#include "graph/model_names.h"
#include "graph/ops.h"
#include "onnx/import.h"
#include "support/scratch.h"

namespace bivy::testing {
namespace {

TEST(Export, PutsWeightsBeyondTheLimitInASecondFile) {
  const Graph graph;
  const Value hidden = ops::matmul(graph.input("x", {kBatch, 30}), graph.variable({"first", {30, 50}, init::Normal{}}));
  graph.set_output(kOutput, ops::matmul(hidden, graph.variable({"second", {50, 20}, init::Normal{}})));
  TensorMap weights;
  initialize(graph, 0, weights);
  const features::Preprocessing fed = {.raw = {{.column = "x", .input = "x", .shape = {30}}}};
  const Scratch scratch;
  const std::string path = scratch.path("model.onnx");

  EXPECT_EQ(onnx::export_model(graph, weights, fed, path).weights_file, std::nullopt);
  EXPECT_EQ(onnx::export_model(graph, weights, fed, path, 5000).weights_file, path + ".data");
  EXPECT_LT(std::filesystem::file_size(path), 2000);
  TensorMap read;
  initialize(onnx::import_file(path).graph, 0, read);
  EXPECT_TRUE(read == weights);
}

}  // namespace
}  // namespace bivy::testing
