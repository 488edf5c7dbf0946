#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/serve_command.h"
#include "cli/train_flags.h"
#include "launch/guest.h"
#include "train/kind/model_kind.h"

namespace bivy::cli {
namespace {

constexpr const char* kOutputHelp =
    "A .csv, .parquet or .jsonl file, or with a slash at its end, a new folder for Parquet parts.";

/// The arguments of every command but `train`. Only one command runs, so they share them.
struct Arguments {
  std::string run;
  std::vector<std::string> runs;
  train::Texts data;
  train::Job job;
  std::string out;
  std::string format = "onnx";
  std::vector<std::string> keep;
  std::string by;
  bool publishes = false;
  bool json = false;
  train::WorkerOptions worker;
  ServeFlags serving;
  ServerFlags server;
  VectorsQuestion question;
  train::Recommending recommending;
  bool rdma = false;
  bool profile = false;
};

/// Lets `command` take one of `train`'s options.
void borrow_option(CLI::App& command, std::string_view key, Arguments& arguments, const std::string& type) {
  const train::Option& option = *train::find_option(key);
  const auto set = [&](const std::string& text) { arguments.job.set(option.key, text, option.flag()); };
  command.add_option_function<std::string>(option.flag(), set, std::string(option.help))->type_name(type);
}

/// The arguments that name a table and say how to read it. `tables` are the tables of keys that --set may reach.
void add_table(CLI::App& command, Arguments& arguments, const train::Texts& tables, const std::string& name = "DATA") {
  const bool is_positional = !name.starts_with("--");
  command.add_option(name, arguments.data, "Files, folders or globs.")
      ->required(is_positional)
      ->type_name(is_positional ? "" : "DATA");
  allow_data_after_dashes(command);
  borrow_option(command, "column_names", arguments, "A,B,...");
  borrow_option(command, "threads", arguments, "N");
  const auto set = [&arguments, tables](const std::string& text) {
    const auto [key, value] = split_assignment(text);
    if (std::ranges::count(tables, key.substr(0, key.find('.'))) == 0) {
      throw InputError("--set: {} has no effect here. This command takes the keys under {}.", quote(key),
                       quote_list(tables));
    }
    set_from_command(arguments.job, key, value, "--set");
  };
  command
      .add_option_function<std::string>("--set", set,
                                        fmt::format("Sets a key under {}, as for `train`.", quote_list(tables)))
      ->type_name("KEY=VALUE")
      ->trigger_on_parse();
}

/// The options that say which workers to start.
void add_worker_options(CLI::App& command, Arguments& arguments) {
  for (const auto& [key, type] : {std::pair("workers", "N"),
                                  {"on", "ENGINE"},
                                  {"min_workers", "N"},
                                  {"memory", "SIZE"},
                                  {"wait", "DURATION"},
                                  {"listen", "HOST:PORT"},
                                  {"advertise", "HOST:PORT"},
                                  {"ports", "RANGE"}}) {
    borrow_option(command, key, arguments, type);
  }
}

CLI::App& add_model_command(CLI::App& app, const std::string& name, const std::string& help, Arguments& arguments,
                            train::Texts tables) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("RUN", arguments.run, "A run folder, a saved model, an ONNX file or hf:NAME.")
      ->required()
      ->type_name("");
  tables.insert(tables.end(), {"columns", "cluster"});
  add_table(command, arguments, tables);
  borrow_option(command, "bad_rows", arguments, "FILE");
  borrow_option(command, "text", arguments, "COLUMN[,COLUMN]");
  borrow_option(command, "max_length", arguments, "N");
  add_worker_options(command, arguments);
  return command;
}

void add_output(CLI::App& command, Arguments& arguments, bool is_required) {
  command.add_option("--out", arguments.out, kOutputHelp)->required(is_required)->type_name("FILE");
  command.add_option("--keep", arguments.keep, "Columns to copy into the output.")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("COLUMN,...");
}

/// Those that judge a trained model.
void add_judging_commands(CLI::App& app, Arguments& arguments) {
  const train::Texts reading = {"table", "csv", "libsvm"};
  CLI::App& evaluate = add_model_command(app, "evaluate", "Score a model on rows that have the label.", arguments,
                                         {"table", "csv", "libsvm", "model"});
  borrow_option(evaluate, "label", arguments, "COLUMN");
  borrow_option(evaluate, "threshold", arguments, "X");
  borrow_option(evaluate, "device", arguments, "NAME");
  evaluate.add_option("--by", arguments.by, "Also score the rows that have each value of this column.")
      ->type_name("COLUMN");

  CLI::App& explain = add_model_command(app, "explain", "Show how much each column matters, and to each prediction.",
                                        arguments, reading);
  add_output(explain, arguments, /*is_required=*/false);
  borrow_option(explain, "device", arguments, "NAME");
  const auto set_label = [&](const std::string& text) { arguments.job.set("label", text, "--label"); };
  explain.add_option_function<std::string>("--label", set_label, "Which to explain, if the model has several.")
      ->type_name("COLUMN");

  CLI::App& compare = *app.add_subcommand("compare", "Put several models' metrics side by side.");
  compare.add_option("RUN", arguments.runs, "Run folders or saved models.")->required()->type_name("");
  add_table(compare, arguments, {"table", "csv", "libsvm", "columns", "cluster"}, "--data");
  compare.get_option("--data")->description("Rows to score them all on. Otherwise each one's own validation is shown.");
  const auto set_metric = [&](const std::string& text) { arguments.job.set("metric", text, "--metric"); };
  compare.add_option_function<std::string>("--metric", set_metric, "What says which is the best, as for `train`.")
      ->type_name("NAME");
  compare.add_flag("--publish", arguments.publishes,
                   "Put the second's model in the first run, if it is no worse. Otherwise, exit with status 1.");
  borrow_option(compare, "bad_rows", arguments, "FILE");
  add_worker_options(compare, arguments);

  CLI::App& drift = *app.add_subcommand("drift", "Name the columns that are no longer as they were in training.");
  drift.add_option("RUN", arguments.run, "A run folder or a saved model.")->required()->type_name("");
  add_table(drift, arguments, {"table", "csv", "libsvm", "columns"});
  for (CLI::App* command : {&evaluate, &explain, &compare, &drift})
    command->add_flag("--json", arguments.json, "Print JSON.");
}

void add_recommend_command(CLI::App& app, Arguments& arguments) {
  CLI::App& recommend = *app.add_subcommand("recommend", "Write each user's best items.");
  recommend.add_option("RUN", arguments.run, "A run of --model retrieval.")->required()->type_name("");
  add_table(recommend, arguments, {"table", "csv", "cluster"}, "USERS");
  recommend.get_option("USERS")->required(false)->description("A table of the users. Without it, all that are known.");
  train::Recommending& wanted = arguments.recommending;
  recommend.add_option("--out", wanted.out, kOutputHelp)->required()->type_name("FILE");
  recommend.add_option("--top", wanted.top, "How many items each user gets. Default: 10.")->type_name("N");
  recommend.add_flag("--exact", wanted.is_exact, "Score every item, though the model has an index.");
  borrow_option(recommend, "bad_rows", arguments, "FILE");
  add_worker_options(recommend, arguments);
}

void add_check_command(CLI::App& app, Arguments& arguments) {
  CLI::App& check = *app.add_subcommand("check", "Start two workers on a cluster, and report on what they find.");
  add_table(check, arguments, {"table", "csv", "cluster"});
  check.get_option("DATA")->required(false)->description("Data that the workers should be able to read.");
  const auto set_out = [&](const std::string& text) { arguments.job.set("out", text, "--out"); };
  check.add_option_function<std::string>("--out", set_out, "A run folder that they should be able to write to.")
      ->type_name("RUN");
  add_worker_options(check, arguments);
  borrow_option(check, "transport", arguments, "NAME");
  borrow_option(check, "device", arguments, "NAME");
  check.add_flag("--json", arguments.json, "Print JSON.");
}

void add_job_commands(CLI::App& app, Arguments& arguments) {
  const auto about_run = [&](const std::string& name, const std::string& help) {
    CLI::App* command = app.add_subcommand(name, help);
    command->add_option("RUN", arguments.run, "A run folder.")->required()->type_name("");
    return command;
  };
  about_run("status", "Show how a job is doing.")->add_flag("--json", arguments.json, "Print JSON.");
  about_run("stop", "Stop a job after a checkpoint, or withdraw one that has not started.");
  about_run("rollback", "Go back to the model that the run had before.");
  about_run("coordinate", "")->group("")->add_flag("--profile", arguments.profile);  // for engines to run

  CLI::App& worker = *app.add_subcommand("worker", "Work for a running job. Its secret is in BIVY_TOKEN.");
  train::WorkerOptions& options = arguments.worker;
  worker.add_option("--join", options.join, "The coordinator's address, or several to try.")
      ->type_name("HOST:PORT,...");
  worker.add_option("--run", options.run, "In place of --join, the run folder, which has the address.")
      ->type_name("RUN");
  const auto set_wait = [&](const std::string& text) {
    arguments.job.set("wait", text, "--wait");
    options.wait = arguments.job.duration("wait");
  };
  worker
      .add_option_function<std::string>("--wait", set_wait, "How long to try to join. Default: 30s, or 30m with --run.")
      ->type_name("DURATION");
  worker.add_option("--listen", options.listen, "Where to listen for the other workers.")->type_name("HOST:PORT");
  worker.add_option("--advertise", options.advertise, "Where they reach that, if it differs.")->type_name("HOST:PORT");
  worker.add_flag("--rdma", arguments.rdma)->group("");  // see launch::Guest
}

void add_server_command(CLI::App& app, Arguments& arguments) {
  CLI::App& server = *app.add_subcommand("server", "Be one task of a cluster that Sessions attach to.");
  server.add_option("--job", arguments.server.job, "Its job, such as ps or worker.")->type_name("NAME");
  server.add_option("--task", arguments.server.task, "Its number in that job.")->type_name("N");
  server.add_option("--cluster", arguments.server.cluster, "The addresses of every job's tasks. Default: TF_CONFIG.")
      ->type_name("SPEC.json");
  server.add_option("--listen", arguments.server.listen, "Where to listen, if not at its address.")
      ->type_name("HOST:PORT");
  borrow_option(server, "threads", arguments, "N");
  const auto set_linger = [&](const std::string& text) { arguments.job.set("wait", text, "--linger"); };
  server.add_option_function<std::string>("--linger", set_linger, "How long to outlive the last client. Default: 10s.")
      ->type_name("DURATION");
}

void add_serve_command(CLI::App& app, Arguments& arguments) {
  CLI::App& serve = *app.add_subcommand("serve", "Answer HTTP requests with a model, and with each that replaces it.");
  ServeFlags& flags = arguments.serving;
  serve.add_option("RUN", arguments.run, "A run folder, a saved model, an ONNX file or hf:NAME.")
      ->required()
      ->type_name("");
  serve.add_option("--name", flags.name, "The model's name in URLs. Default: that of RUN.")->type_name("NAME");
  serve.add_option("--host", flags.http.host, "Where to listen. Default: 127.0.0.1.")->type_name("HOST");
  serve.add_option("--port", flags.http.port, "Default: 8501. 0 is any free one.")
      ->check(CLI::Range(0, 65535).description(""))
      ->type_name("N");
  serve.add_option("--cert", flags.http.certificate, "A PEM certificate, for HTTPS.")->type_name("FILE");
  serve.add_option("--key", flags.http.key, "Its key.")->type_name("FILE");
  serve.add_option("--token-file", flags.token_file, "Holds a bearer token to demand. Default: BIVY_SERVE_TOKEN.")
      ->type_name("FILE");
  serve.add_option("--max-body", flags.http.most_body_bytes, "The largest request, up to 1G. Default: 32M.")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(1, 1 << 30).description(""))
      ->type_name("SIZE");
  serve.add_option("--queue", flags.queue, "The most requests to have in hand. Default: 1024.")
      ->check(CLI::Range(1, 1'000'000).description(""))
      ->type_name("N");
  borrow_option(serve, "threads", arguments, "N");
  borrow_option(serve, "device", arguments, "NAME");
  borrow_option(serve, "text", arguments, "INPUT[,INPUT]");
  borrow_option(serve, "max_length", arguments, "N");
}

void add_vectors_command(CLI::App& app, Arguments& arguments) {
  CLI::App& vectors = *app.add_subcommand("vectors", "Question the word vectors that a run has learnt.");
  vectors.require_subcommand(1);
  const auto add = [&](const std::string& kind, const std::string& help, const std::string& words) {
    CLI::App& command = *vectors.add_subcommand(kind, help);
    command.callback([&arguments, kind] { arguments.question.kind = kind; });
    command.add_option("RUN", arguments.run, "A run folder.")->required()->type_name("");
    command.add_option("WORDS", arguments.question.words, words)->required()->type_name("");
    if (kind != "similarity")
      command.add_option("--top", arguments.question.top, "How many to list. Default: 10.")->type_name("N");
    command.add_flag("--json", arguments.json, "Print JSON.");
  };
  add("nearest", "List the words nearest to a word.", "A word, or several to add up.");
  add("similarity", "Compare two words, or score a test of similarity.", "Two words, or a file of rated pairs.");
  add("analogy", "Complete an analogy, or score a test of them.", "Three words, or a file of four on each line.");
}

void add_commands(CLI::App& app, Arguments& arguments) {
  for (const auto& [name, help] : {std::pair("predict", "Write a prediction for each row."),
                                   {"transform", "Write each row as the model's preprocessing encodes it."}}) {
    add_output(add_model_command(app, name, help, arguments, {"table", "csv", "libsvm"}), arguments,
               /*is_required=*/true);
  }
  borrow_option(*app.get_subcommand("predict"), "threshold", arguments, "X");
  borrow_option(*app.get_subcommand("predict"), "device", arguments, "NAME");
  add_judging_commands(app, arguments);
  add_recommend_command(app, arguments);

  CLI::App& exporting = *app.add_subcommand("export", "Write a model for other programs to run.");
  exporting.add_option("RUN", arguments.run, "A run folder, its model/ folder, or a model file.")
      ->required()
      ->type_name("");
  exporting
      .add_option("--format", arguments.format,
                  fmt::format("One of {}. The default is onnx.", fmt::join(train::export_formats(), ", ")))
      ->type_name("FORMAT");
  exporting.add_option("--out", arguments.out, "The file to write, or the folder if the format has several.")
      ->required()
      ->type_name("PATH");
  const auto set_batch = [&](const std::string& text) { arguments.job.set("batch", text, "--batch"); };
  exporting.add_option_function<std::string>("--batch", set_batch, "The rows that stablehlo takes. Default: 1.")
      ->type_name("N");

  CLI::App& inspect = *app.add_subcommand("inspect", "Show what training would make of each column.");
  add_table(inspect, arguments, {"table", "csv", "libsvm", "columns"});
  borrow_option(inspect, "label", arguments, "COLUMN");
  borrow_option(inspect, "weight", arguments, "COLUMN");
  borrow_option(inspect, "ignore", arguments, "A,B,...");
  borrow_option(inspect, "bad_rows", arguments, "FILE");
  inspect.add_flag("--json", arguments.json, "Print JSON.");

  CLI::App& bundle = *app.add_subcommand("bundle", "Pack Bivy for a node that has nothing installed.");
  bundle.add_option("--out", arguments.out, "A .tar.gz file. It unpacks to bivy/bin/bivy.")
      ->required()
      ->type_name("FILE");
  const auto set_device = [&](const std::string& text) { arguments.job.set("device", text, "--device"); };
  bundle
      .add_option_function<std::string>("--device", set_device, "With gpu or xla, pack its plugin and libraries too.")
      ->type_name("NAME");

  add_check_command(app, arguments);
  add_serve_command(app, arguments);
  add_vectors_command(app, arguments);
  add_job_commands(app, arguments);
  add_server_command(app, arguments);
  app.add_subcommand("engine")->group("");  // not for people, so not in the help
}

[[noreturn]] void refuse(const CLI::App& app, const CLI::ParseError& error) {
  if (const auto chosen = app.get_subcommands(); !chosen.empty()) {
    throw InputError("{}. See `bivy {} --help`.", error.what(), chosen[0]->get_name());
  }
  train::Texts commands;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (!command->get_group().empty()) commands.push_back(command->get_name());
  }
  const train::Texts words = app.remaining();
  const std::string problem =
      words.empty() ? "name a command."
                    : fmt::format("there is no command {}.{}", quote(words[0]), did_you_mean(words[0], commands));
  throw InputError("{} The commands are {}. See `bivy --help`.", problem, quote_list(commands));
}

/// Does nothing if the command is of another sort.
void run_table_command(const CLI::App& app, const Arguments& arguments) {
  if (app.got_subcommand("predict")) predict_command(arguments.run, arguments.job, arguments.keep, arguments.out);
  if (app.got_subcommand("transform")) transform_command(arguments.run, arguments.job, arguments.keep, arguments.out);
  if (app.got_subcommand("evaluate")) evaluate_command(arguments.run, arguments.job, arguments.by, arguments.json);
  if (app.got_subcommand("explain"))
    explain_command(arguments.run, arguments.job, arguments.keep, arguments.out, arguments.json);
  if (app.got_subcommand("recommend")) recommend_command(arguments.run, arguments.job, arguments.recommending);
  if (app.got_subcommand("drift")) drift_command(arguments.run, arguments.job, arguments.json);
  if (app.got_subcommand("export")) export_command(arguments.run, arguments.format, arguments.out, arguments.job);
  if (app.got_subcommand("inspect")) inspect_command(arguments.job, arguments.json);
}

}  // namespace

int run_command_line(int argc, char** argv) {
  CLI::App app("Trains neural networks on the cluster you already have.", "bivy");
  app.set_version_flag("--version", fmt::format("bivy {}", version()));
  app.require_subcommand(1);
  const TrainFlags train_flags(*app.add_subcommand("train", "Train a model."));
  const TrainFlags tune_flags(*app.add_subcommand("tune", "Search for the best options, and blend the best models."));
  Arguments arguments;
  add_commands(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    refuse(app, error);
  }

  if (app.got_subcommand("worker") || app.got_subcommand("coordinate")) spare_address_space();
  const launch::Guest guest(arguments.rdma);
  if (app.got_subcommand("train")) return train_command(train_flags.job());
  if (app.got_subcommand("tune")) return train_command(tune_flags.job());
  if (app.got_subcommand("check")) return check_command(arguments.data, arguments.job, arguments.json);
  if (!arguments.data.empty()) arguments.job.set("data", arguments.data, "the command line");
  if (app.got_subcommand("compare"))
    return compare_command(arguments.runs, arguments.job, arguments.publishes, arguments.json);
  run_table_command(app, arguments);
  if (app.got_subcommand("vectors")) vectors_command(arguments.run, arguments.question, arguments.json);
  if (app.got_subcommand("serve")) serve_command(arguments.run, arguments.serving, arguments.job);
  if (app.got_subcommand("server")) server_command(arguments.server, arguments.job);
  if (app.got_subcommand("bundle")) bundle_command(arguments.out, arguments.job);
  if (app.got_subcommand("worker")) return worker_command(arguments.worker);
  if (app.got_subcommand("coordinate")) return coordinate_command(arguments.run, arguments.profile);
  if (app.got_subcommand("status")) status_command(arguments.run, arguments.json);
  if (app.got_subcommand("stop")) stop_command(arguments.run);
  if (app.got_subcommand("rollback")) rollback_command(arguments.run);
  if (app.got_subcommand("engine")) engine_command();
  return 0;
}

}  // namespace bivy::cli
