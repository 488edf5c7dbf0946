#include "graph/file.h"

#include <fstream>
#include <sstream>

#include "graph/ops.h"
#include "support/expect.h"
#include "support/reference.h"

namespace bivy::testing {
namespace {

// Never edit this file: it stands for the models that users have saved.
std::string version1() {
  std::stringstream text;
  text << std::ifstream(BIVY_SOURCE_DIR "/tests/graph/version1.json").rdbuf();
  return text.str();
}

TEST(GraphFile, Version1AlwaysOpens) {
  const Graph first = read_graph(version1(), "version1.json");
  for (const Graph& graph : {first, read_graph(write_graph(first), "copy")}) {
    const std::vector<reference::Array> results = reference::Interpreter(graph, 0).run(
        {graph.output("scores"), graph.output("positions"), graph.output("rows"), graph.output("largest")},
        {{"ids", Tensor::of<int32_t>({3}, {2, 0, 2})}});
    EXPECT_TRUE(results[0].rounded() == Tensor::of<float>({7}, {0, 70, 21, 70, 0, 0, 0}));
    EXPECT_TRUE(results[1].rounded() == Tensor::of<int32_t>({3}, {0, 1, 0}));
    EXPECT_EQ(results[2].values[0], 3);
    EXPECT_EQ(results[3].values[0], INFINITY);
    EXPECT_EQ(graph.node(1).device, "/job:ps/task:0");
    EXPECT_EQ(graph.node(2).scope, "embedding");
    EXPECT_EQ(graph.variables().at("table").update, Variable::Update::Lazy);
    EXPECT_TRUE(graph.variables().at("normal") ==
                (Variable{"normal", {2}, init::Normal{0.5}, DType::Float32, Variable::Role::Buffer}));
  }
}

TEST(GraphFile, TheOpsOfVersion1KeepTheirNames) {
  std::istringstream names(
      "input constant read assign iota extent cast stop_gradient neg abs relu floor exp log log1p sqrt tanh sigmoid "
      "erf sin cos add sub mul div pow maximum minimum equal less less_equal random select reshape broadcast transpose "
      "slice pad concat sum max matmul all_reduce all_gather take scatter_add scatter_set unique atan quotient "
      "argsort convolution convolution_input convolution_weight lstsq argument scan cond call");
  for (std::string name; names >> name;) EXPECT_EQ(std::ranges::count(primitives(), name, &Primitive::name), 1) << name;
}

TEST(GraphFile, KeepsEveryBitOfConstantsAndSubgraphs) {
  const std::vector<Tensor> tensors = {Tensor::of<float>({6}, {0.1F, -0.F, 1e-42F, 3.4e38F, NAN, -INFINITY}),
                                       Tensor::of<int64_t>({2}, {INT64_MIN, INT64_MAX}),
                                       Tensor::of<bool>({1, 2}, {true, false}), Tensor(DType::Int32, {0, 3})};
  const Graph graph;
  for (const Tensor& tensor : tensors) graph.constant(tensor);
  const Subgraph body = std::make_shared<const Graph>(read_graph(version1(), "version1.json"));
  graph.add(Op::Extent, {}, {{"shape", Shape{Dim("a") * "b" * 3 - 1}}, {"body", body}});

  const Graph copy = read_graph(write_graph(graph), "copy");
  for (int id = 0; id < std::ssize(tensors); ++id) EXPECT_TRUE(copy.node(id).get<Tensor>("value") == tensors[id]) << id;
  EXPECT_EQ(copy.node(4).get<Subgraph>("body")->size(), body->size());
  EXPECT_EQ(write_graph(copy), write_graph(graph));
}

TEST(GraphFile, DamageIsRefused) {
  const auto refused_with = [](std::string_view from, std::string_view to, std::string_view cause) {
    std::string text = version1();
    text.replace(text.find(from), from.size(), to);
    return throws<InputError>([&] { read_graph(text, "model/graph.json"); }, {"model/graph.json", cause});
  };
  EXPECT_TRUE(refused_with("bivy.graph", "other", "another format"));
  EXPECT_TRUE(refused_with("\"version\": 1", "\"version\": 2", "Upgrade Bivy"));
  EXPECT_TRUE(refused_with("\"version\": 1", "\"version\": 0", "no format 0"));
  EXPECT_TRUE(refused_with("\"relu\"", "\"rule\"", "\"rule\" is not a known op"));
  EXPECT_TRUE(refused_with("[[6, 0]]", "[[8, 0]]", "node 8"));
  EXPECT_TRUE(refused_with("[[6, 0]]", "[[6, 1]]", "no output 1"));
  EXPECT_TRUE(refused_with("[[6, 0]]", "[[5.5, 0]]", "whole number"));
  EXPECT_TRUE(refused_with("[[6, 0]]", "[]", "number of inputs"));
  EXPECT_TRUE(refused_with("[11]", "[12]", "no earlier node"));
  EXPECT_TRUE(refused_with("[2, 2]", "[1, 4]", "matmul"));
  EXPECT_TRUE(refused_with("10, -1]", "10]", "do not fill"));
  EXPECT_TRUE(refused_with("\"order\"", "\"odder\"", "\"order\" is missing"));
  EXPECT_TRUE(refused_with("{\"integer\": 0}", "{\"integer\": 18446744073709551615}", "64 bits"));
  EXPECT_TRUE(refused_with(R"("float32", "shape": [2, 2])", R"("bool", "shape": [2, 2])", "10 does not fit in bool"));
  EXPECT_TRUE(refused_with("\"name\": \"count\"", "\"name\": \"other\"", "must be declared"));
  EXPECT_TRUE(refused_with(
      "{\"op\": \"extent\"",
      R"({"op": "unique", "inputs": [[0, 0]], "attributes": {"length": {"text": "distinct"}}}, {"op": "extent")",
      "name of its own"));
  EXPECT_TRUE(refused_with("[11]", std::string(500, '['), "too deeply"));
}

TEST(GraphFile, BracketsInANameAreNotNesting) {
  const std::string name = "\"" + std::string(500, '[') + "\\";
  const Graph graph;
  graph.set_output(name, graph.constant(Tensor::of<float>({1}, {1})));
  EXPECT_EQ(read_graph(write_graph(graph), "copy").output(name).shape(), Shape{1});
}

TEST(GraphFile, ATruncatedFileIsRefused) {
  const std::string text = version1();
  for (size_t length = 0; length + 1 < text.size(); length += 37) {
    EXPECT_TRUE(throws<InputError>([&] { read_graph(text.substr(0, length), "cut"); }, {"cut is damaged"})) << length;
  }
}

}  // namespace
}  // namespace bivy::testing
