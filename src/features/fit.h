#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "features/association.h"
#include "features/preprocessing.h"
#include "features/profile.h"
#include "features/settings.h"

namespace bivy::features {

/// Refuses settings that name a column the table lacks. `fit` and `inspect` do so too; call this to fail before a scan.
void check_column_names(std::span<const std::string> names, const Settings& settings);

/// Categories whose commonest values are not known well enough, because they began like measurements or have very many.
/// Those columns must be profiled again.
Categories undercounted_categories(const Profile& profile, const Settings& settings);

/// A column of ids whose rows must stay on one side of the validation split.
struct RowGroups {
  std::string column;
  /// Values that have rows enough to be learnt, and so may be on both sides.
  std::vector<std::string> common;
};

/// Of the ids that have few rows each, the one whose rows are most alike in their labels. One that the `model` has been
/// told to learn, or that is its only feature, is not among them.
std::optional<RowGroups> row_groups(const Profile& profile, const Settings& settings, const Associations& associations,
                                    const Preprocessing& model);

struct Fitted {
  Preprocessing preprocessing;
  /// Lines to show the user: each column that was left out and why, and whatever else was decided for them.
  std::vector<std::string> notes;
};

/// Settles each column's kind and the task. Throws InputError, with the place and the remedy, rather than guess.
Fitted fit(const Profile& profile, const Settings& settings, const FitOptions& options = {},
           const Associations& associations = {});

/// Refuses rows that a trained model would learn only one answer from.
void check_label_varies(const Profile& profile, const std::string& label);

struct FittedForNetwork {
  /// Of every column but the label, without bins or frequent values.
  std::vector<Feature> features;
  /// What a built-in model would make of the label, if anything.
  std::optional<Label> label;
  /// The label is text, or is set to be a category, so the network gets each class's number. Else it gets the column.
  bool numbers_classes = false;
  /// Of several labels, which it always gets as they are: whether each has two values.
  bool are_all_binary = true;
  std::optional<Weight> weight;
  std::vector<std::string> notes;
};

/// The same for a user's own network, which may need no fitted column at all. If it `knows_classes`, the label need not
/// show them.
FittedForNetwork fit_for_network(const Profile& profile, const Settings& settings, bool knows_classes);

}  // namespace bivy::features
