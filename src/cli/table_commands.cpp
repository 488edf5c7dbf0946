#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/table_work.h"
#include "features/inspect.h"

namespace bivy::cli {
namespace {

void print_note(std::string_view note) { fmt::println(stderr, "{}", note); }

}  // namespace

void predict_command(const std::string& run, const train::Job& job, const std::vector<std::string>& keep,
                     const std::string& out) {
  const int64_t rows = predict_table(run, job, keep, out, print_note);
  fmt::println(stderr, "Wrote {} to {}.", counted(rows, "row"), out);
}

void transform_command(const std::string& run, const train::Job& job, const std::vector<std::string>& keep,
                       const std::string& out) {
  fmt::println(stderr, "Wrote {} to {}.", counted(transform_table(run, job, keep, out, print_note), "row"), out);
}

void evaluate_command(const std::string& run, const train::Job& job, bool as_json) {
  const models::Metrics metrics = evaluate_table(run, job, print_note);
  fmt::println(
      "{}", as_json ? metrics.to_json().dump() : fmt::format("{}: {}", counted(metrics.rows, "row"), metrics.text()));
}

void inspect_command(train::Job job, bool as_json) {
  const Json inspection = inspect_table(std::move(job), print_note);
  fmt::print("{}", as_json ? inspection.dump() + "\n" : features::inspection_text(inspection));
}

}  // namespace bivy::cli
