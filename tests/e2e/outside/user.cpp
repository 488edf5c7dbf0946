// Uses the public API in a folder that holds sales.csv, and prints what happens for test_install.py to check.

#include <bivy/bivy.h>

#include <iostream>

namespace {

using bivy::Tensor;

template <typename Body>
void attempt(const char* name, const Body& body) {
  std::cout << name << ": ";
  try {
    body();
    std::cout << "accepted\n";
  } catch (const bivy::InputError& error) {
    std::cout << "InputError: " << error.what() << "\n";
  } catch (const bivy::Error& error) {
    std::cout << "Error: " << error.what() << "\n";
  }
}

/// Where three steps on w * w lead from 1.
void descend(const char* name, const bivy::optim::Optimizer& optimizer) {
  const bivy::Graph g;
  const bivy::Value w = g.variable({"w", {1}, Tensor::of<float>({1}, {1})});
  const bivy::Value step = optimizer.minimize(bivy::ops::sum(w * w));
  bivy::Session session(g, {.threads = 1});
  for (int i = 0; i < 3; ++i) session.run(step);
  std::cout << name << ": " << session.variables().at("w").at(0) << "\n";
}

void use_graphs() {
  descend("SGD", bivy::optim::SGD(0.1, 0.9, true, 0.01));
  descend("Adam", bivy::optim::Adam(0.1, {0.5, 0.7}, 0.1, 0.2));
  descend("AdamW", bivy::optim::AdamW(0.1));
  descend("Adagrad", bivy::optim::Adagrad(0.1, 0.3, 0.2));
  descend("RMSprop", bivy::optim::RMSprop(0.01, 0.9, 0.1, 0.2, 0.5));
  attempt("beta", [] { bivy::optim::Adam(0.1, {1, 0.9}); });

  const bivy::Graph g;
  const bivy::Value ids = g.input("ids", {"batch"}, bivy::DType::Int64);
  const bivy::Value rows = bivy::nn::embedding("table", ids, 5, 2);
  bivy::Session session(g);
  attempt("shapes", [&] { bivy::ops::matmul(rows, rows); });
  attempt("index", [&] { session.run(rows, {{"ids", Tensor::of<int64_t>({1}, {7})}}); });
  std::cout << "uncaught: " << std::uncaught_exceptions() << "\n";
}

void use_a_cluster() {
  const bivy::Graph g;
  const auto on_server = g.device("/job:ps/task:0");
  const bivy::Value w = g.variable({"w", {2}, Tensor::of<float>({2}, {1, 2})});
  const bivy::Cluster cluster({{"ps", 1}, {"worker", 1}});
  bivy::Session session(g, cluster);
  std::cout << "placed: " << session.run(bivy::ops::sum(w)).at(0) << "\n";
}

void use_tables() {
  const bivy::Options options = {{"label", "sold"},    {"out", std::filesystem::path("a run")},
                                 {"steps", 3},         {"lr", 0.025},
                                 {"optimizer", "sgd"}, {"model.hidden", {8, 4}},
                                 {"shuffle", false},   {"valid", {"sales.csv", "-more.csv"}}};
  const bivy::Run run = bivy::train(std::vector<std::string>{"sales.csv", "-more.csv"}, options);
  bivy::load("a run").predict("sales.csv", "kept.csv", {"size", "colour"}, {{"threads", 1}, {"csv.delimiter", ","}});
  std::cout << "rows: " << run.evaluate({"sales.csv", "-more.csv"}).at("rows") << "\n";

  attempt("again", [&] { bivy::train("sales.csv", options); });
  attempt("key", [] { bivy::train("sales.csv", {{"label", "sold"}, {"out", "other"}, {"epoch", 1}}); });
  attempt("out", [] { bivy::train("sales.csv", {{"label", "sold"}}); });
  attempt("comma", [&] { run.predict("sales.csv", "other.csv", {"size,colour"}); });
  attempt("load", [] { bivy::load("nowhere"); });
  attempt("diverged", [] {
    bivy::train("sales.csv", {{"label", "sold"}, {"out", "other"}, {"optimizer", "sgd"}, {"lr", 1e30}, {"steps", 20}});
  });
}

}  // namespace

int main() try {
  use_graphs();
  use_a_cluster();
  use_tables();
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
