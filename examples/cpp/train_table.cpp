// Trains on a table with two workers, and then scores another.

#include <bivy/bivy.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 5) {
    std::cerr << "usage: train_table TRAIN TEST LABEL FOLDER\n";
    return 2;
  }
  const bivy::Run run = bivy::train(argv[1], {{"label", argv[3]}, {"workers", 2}, {"out", argv[4]}});
  run.predict(argv[2], run.path() / "scored.csv");
  for (const auto& [name, value] : run.evaluate(argv[2])) std::cout << name << " " << value << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
