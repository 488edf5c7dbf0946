#pragma once

#include "train/report/story.h"

namespace bivy::train {

/// All of report.html. It has no script, and loads nothing.
std::string report_page(const Story& story);

}  // namespace bivy::train
