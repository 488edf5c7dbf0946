#pragma once

#include <map>
#include <string>
#include <vector>

#include "models/model.h"

// Models that read text: a Hugging Face model and its tokenizer.
//
// An import gives a *reader*, whose graph takes [batch, length, 2] tokens and gives each text's embedding and, beside
// that, its features: what a head's last layer takes. One import so serves every task (models/text/tasks.h).
namespace bivy::models::text {

inline constexpr const char* kTokens = "tokens";

/// What the import has said of the model. It is kept as the model's `design`.
struct Source {
  /// Throws InputError if that is damaged.
  explicit Source(const Model& model);

  /// How many tokens a text keeps unless the job says, and how many the model has positions for.
  int64_t longest = 0;
  int64_t limit = 0;
  /// The name of the head's last layer, and the width that it takes.
  std::string head;
  int64_t features = 0;
  bool has_bias = true;
  bool has_trained_head = false;
  /// Whether that head's scores are of classes that exclude each other. It may have no names for them.
  bool classifies = false;
  std::vector<std::string> classes;

  // For the way back to transformers.

  /// What the names of the weights below the head begin with.
  std::string body;
  std::string body_class;
  /// Empty if the head is not one of transformers' own.
  std::string classifier_class;
  /// Buffers that transformers works out anew.
  std::vector<std::string> unsaved;
  /// The contents of each by its path in the folder.
  std::map<std::string, std::string> files;
};

/// Makes an imported network into a reader.
void make_reader(Model& network, std::string tokenizer, std::string design);
/// Whether it reads text, and has not been given a task.
bool is_reader(const Model& model);

}  // namespace bivy::models::text
