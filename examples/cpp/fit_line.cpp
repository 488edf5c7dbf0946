// Builds a graph, and fits y = 2 x + 1 with it in this process.

#include <bivy/bivy.h>

#include <iostream>

int main() try {
  const bivy::Graph g;
  const bivy::Value x = g.input("x", {"batch", 1});
  const bivy::Value y = g.input("y", {"batch", 1});
  const bivy::Value loss = bivy::ops::mean(bivy::ops::square(bivy::nn::linear("line", x, 1) - y));
  const bivy::Value step = bivy::optim::SGD(0.1).minimize(loss);

  const bivy::TensorMap feeds = {{"x", bivy::Tensor::of<float>({4, 1}, {-1, 0, 1, 2})},
                                 {"y", bivy::Tensor::of<float>({4, 1}, {-1, 1, 3, 5})}};
  bivy::Session session(g);
  for (int i = 0; i < 200; ++i) session.run(step, feeds);

  for (const char* name : {"line.weight", "line.bias"}) {
    std::cout << name << " " << session.variables().at(name).at(0) << "\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
