#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <vector>

#include "train/options/model_options.h"

namespace bivy::train {
namespace {

constexpr Bounds kCount = {.least = 1, .most = 1e12};
constexpr Bounds kPositive = {.least_open = true};

// Each row: key, type, default, help, and then whatever limits the option.
constexpr auto option_table() {
  using enum OptionType;
  using enum Effect;
  // clang-format off
  return std::to_array<Option>({
  {"data", Paths, "", "The training data: files, folders or globs, or kafka://BROKERS/TOPIC."},
  {"out", Path, "", "The run folder.", {.effect = Operation}},
  {"label", Text, "", "The column to predict. Give it again, or as a list, for one model that predicts several."},
  {"extra_labels", Texts, "", "The labels after the first."},
  {"text", Texts, "", "The columns of free text. A model with a tokenizer reads one, or a pair."},
  {"ignore", Texts, "", "Columns that the model must not learn from."},
  {"weight", Text, "", "The column of sample weights."},
  {"threshold", Number, "", "With two classes, predict the second from this probability up. The model keeps it.",
   {.range = {.most = 1, .least_open = true}, .effect = Operation}},
  {"column_names", Texts, "", "The columns of files that have no header. The model remembers them."},
  {"valid", Holdout, kAuto, "The validation data, or the share of the training rows to hold out; 0 for none. "
                            "`auto` holds out 0.1 unless `epochs` or `steps` is given and nothing asks for validation.",
   {.range = kBelowOne}},
  {"valid_every", Integer, kAuto, "Steps between validations. `auto` is once an epoch, or up to four times in a long one.",
   {.range = kCount}},
  {"valid_group", Text, "", "Keep the rows that share a value of this column on one side of the validation split. "
                            "Without it, that is done for a column of ids that have few rows each."},
  {"valid_time", Text, "", "Hold out the latest rows, by this column of dates or numbers."},
  {"metric", Text, "loss", "What says which weights, or which trial, did best in validation.",
   {.choices = "loss auc pr_auc accuracy precision recall f1 brier calibration_error rmse mae r2 deviance pinball ndcg@10 "
               "recall@10 recall@100 group_auc"}},
  {"bad_rows", Path, "", "Skip the rows that cannot be read, and list them in this file. Otherwise they stop the job.",
   {.effect = Operation}},
  {"init_from", Path, "", "Start from this run's model. Vocabularies grow, and scaling stays.", {.effect = Operation}},
  {"cache", Path, "", "Keep the scan and the encoded rows in this folder, for later jobs on the same files.",
   {.effect = Operation}},

  {"epochs", Integer, kAuto, "Train for this many passes over the data. With neither this nor `steps`, training stops early.",
   {.range = {1, 1e6}, .effect = Length}},
  {"steps", Integer, kAuto, "Train for this many steps. With `epochs` too, whichever ends first.",
   {.range = kCount, .effect = Length}},
  {"patience", Integer, kAuto, "When stopping early, how many validations in a row may fail to improve.",
   {.range = kCount, .effect = Length}},
  {"keep_best", Flag, kAuto, "Keep the weights that validated best, and not the last ones. `auto` does so when stopping early."},
  {"trials", Integer, "", "Tune: try this many settings of the options that are not given, and keep the best.",
   {.range = {1, 1e5}, .effect = Operation}},
  {"budget", Duration, "", "Tune for about this long. With `trials` too, whichever ends first.", {.effect = Operation}},
  {"folds", Integer, kAuto, "The folds of a tuning's cross-validation. With 1, it validates as `valid` says. `auto` is 5 for "
                            "the default model under 200,000 rows, unless `valid` or `valid_time` is given.", {.range = {1, 20}}},
  {"batch", Integer, kAuto, "Rows in a step, over all workers. `auto` follows the row count.", {.range = {1, 1e9}}},
  {"accumulate", Integer, "1", "Run each batch in this many parts and add up their gradients, to need less memory.",
   {.range = {1, 1e6}}},
  {"lr", Number, kAuto, "The learning rate."},
  {"seed", Integer, "0", "Fixes the initial weights, the order of rows and the validation split."},
  {"shuffle", Flag, "true", "Visit the rows in a new order each epoch."},
  {"group_by_length", Flag, "true", "When shuffling rows that differ in length, put those of like lengths in one batch."},

  {"precision", Text, "fp32", "With bf16, products and convolutions round their operands, and large activations take half the "
                              "memory. Weights and sums stay fp32. A CPU without bf16 instructions uses fp32.", {.choices = "fp32 bf16"}},
  {"device", Text, "cpu", "What the step runs on. `gpu` is NVIDIA's, and `xla` any PJRT plugin that BIVY_PJRT_PLUGIN names.",
   {.choices = "cpu gpu xla", .effect = Operation}},
  {"workers", Integer, "1", "How many processes share the work.", {.range = {1, 4096}, .effect = Operation}},
  {"servers", Integer, kAuto, "How many more processes are parameter servers. `auto` is 1 for `ps-sync` and `ps-async`, "
                              "and otherwise 0.", {.range = {0, 1024}, .effect = Operation}},
  {"threads", Integer, kAuto, "Compute threads in each process. `auto` follows the usable cores.",
   {.range = {1, 1024}, .effect = Operation}},
  {"memory", Size, kAuto, "The most that each worker may map, and that the coordinator may hold. `auto` sets no "
                          "limit, and asks for 2 GB where an engine must be told.", {.effect = Operation}},
  {"on", Text, "local", "What starts the workers. Write `ssh:H1,H2`, `spark[:MASTER]`, "
                        "`dask:ADDRESS`, `ray:ADDRESS` or `k8s[:NAMESPACE]`.",
   {.choices = "local ssh spark yarn slurm mpi dask ray k8s manual", .takes_suffix = true, .effect = Operation}},
  {"min_workers", Integer, kAuto, "The fewest workers to train with. `auto` waits for all at the start, and goes on with any.",
   {.range = {1, 4096}, .effect = Operation}},
  {"balance", Flag, kAuto, "Share each batch by the workers' speed, and leave out one that only slows the rest. `auto` does "
                           "so on a cluster's CPUs, wherever the result stays the same.", {.effect = Operation}},
  {"wait", Duration, kAuto, "How long to wait for enough workers. `auto` follows the engine at the start, and is 5m later.", {.effect = Operation}},
  {"detach", Flag, "false", "Run the coordinator in the cluster too, and return once the job is submitted.",
   {.effect = Command}},
  {"transport", Text, kAuto, "How workers exchange tensors. `auto` is shared memory on one host, TCP between hosts.",
   {.choices = "tcp rdma", .effect = Operation}},
  {"encrypt", Flag, "true", "Encrypt and authenticate the tensors that travel between hosts. All other traffic always is.",
   {.effect = Operation}},
  {"listen", Text, kAuto, "The HOST:PORT that the coordinator listens on.", {.effect = Operation}},
  {"advertise", Text, kAuto, "The HOST:PORT at which workers reach the coordinator.", {.effect = Operation}},
  {"ports", Text, kAuto, "The ports, such as 30000-30100, that the job's processes may listen on.", {.effect = Operation}},

  {"checkpoint_every", Interval, "5m", "How often to save a checkpoint.", {.range = kCount, .effect = Operation}},
  {"log_every", Integer, "10", "Steps between lines of metrics.jsonl.", {.range = kCount, .effect = Operation}},
  {"resume", Flag, "false", "Continue from the run's last checkpoint, or start it if it has none.", {.effect = Command}},
  {"overwrite", Flag, "false", "Replace the run in the run folder.", {.effect = Command}},
  {"profile", Flag, "false", "Print where the time goes, and write trace.json in the run folder.", {.effect = Command}},
  {"mlflow", Flag, "false", "Once the job is done, log its options, metrics, report and model to MLflow.", {.effect = Command}},
  {"dry_run", Flag, "false", "Print the parameters, memory, traffic and time of a step, and keep nothing.",
   {.effect = Command}},

  {"model.name", Path, "", "A built-in model, or your own: a saved Bivy model, a run folder, an ONNX file, or "
                           "hf:NAME_OR_FOLDER."},
  {"model.average", Number, kAuto, "The decay of the weights' moving average; 0 for none.", {.range = kBelowOne}},

  {"inputs.NAME", Texts, "", "The columns to preprocess and feed to this input of your own model."},

  {"groups.NAME.match", Texts, "", "The parameters of a group: names of modules, or globs. By default, NAME itself."},
  {"groups.NAME.lr", Number, "", "The group's own learning rate."},
  {"groups.NAME.weight_decay", Number, "", "The group's own weight decay."},
  {"groups.NAME.frozen", Flag, "", "Leave the group's parameters as they are."},

  {"optimizer.name", Text, "adamw", "The optimizer. A Keras model's default is the one that it was compiled with, "
                                    "settings and all.",
   {.choices = "sgd adam adamw adagrad rmsprop"}},
  {"optimizer.formulas", Text, "pytorch", "Whose formulas the optimizer follows.", {.choices = "pytorch keras"}},
  {"optimizer.momentum", Number, "0", "The momentum factor.", {.range = kBelowOne, .only_for = "sgd rmsprop"}},
  {"optimizer.nesterov", Flag, "false", "Use Nesterov's momentum.", {.only_for = "sgd"}},
  {"optimizer.beta1", Number, "0.9", "The decay of the mean gradient.", {.range = kBelowOne, .only_for = "adam adamw"}},
  {"optimizer.beta2", Number, kAuto, "The decay of the mean squared gradient. `auto` is 0.999, but for the default model.",
   {.range = kBelowOne, .only_for = "adam adamw"}},
  {"optimizer.amsgrad", Flag, "false", "Divide by the largest mean squared gradient so far.", {.only_for = "adam adamw"}},
  {"optimizer.alpha", Number, "0.99", "The decay of the mean squared gradient.",
   {.range = kBelowOne, .only_for = "rmsprop"}},
  {"optimizer.centered", Flag, "false", "Divide by the gradient's deviation.", {.only_for = "rmsprop"}},
  {"optimizer.initial_sum", Number, "0", "What the sum of squared gradients starts from.", {.only_for = "adagrad"}},
  {"optimizer.eps", Number, kAuto, "Added to the denominator. `auto` is 1e-8, or 1e-10 for adagrad.",
   {.range = kPositive, .only_for = "adam adamw adagrad rmsprop"}},
  {"optimizer.weight_decay", Number, kAuto, "Weight decay. `auto` is 0, or 0.01 for adamw, but for the default model."},
  {"optimizer.clip_norm", Number, "", "Scale gradients down to this global norm.", {.range = kPositive}},
  {"optimizer.clip_each_norm", Number, "", "Scale each parameter's gradient down to this norm.", {.range = kPositive}},
  {"optimizer.clip_value", Number, "", "Clip each gradient element to this size.", {.range = kPositive}},

  {"schedule.name", Text, "constant", "How the learning rate changes. `model` is your model's own schedule.",
   {.choices = "constant linear cosine one_cycle step model"}},
  {"schedule.warmup_steps", Integer, "0", "Steps over which the rate first rises to `lr`.", {.range = {0, 1e12}}},
  {"schedule.warmup", Number, kAuto, "The same, as a share of the run's steps. `auto` is none, or 0.3 for one_cycle.",
   {.range = {0, 1}}},
  {"schedule.every", Integer, "", "Steps between cuts of the rate.", {.range = kCount, .only_for = "step"}},
  {"schedule.gamma", Number, "0.1", "What each cut multiplies the rate by.",
   {.range = {.most = 1, .least_open = true}, .only_for = "step"}},
  {"schedule.final_ratio", Number, "0", "The last step's rate, as a share of `lr`.",
   {.range = {0, 1}, .only_for = "linear cosine"}},
  {"schedule.div_factor", Number, "25", "The first step's rate is `lr` divided by this.",
   {.range = {.least = 1}, .only_for = "one_cycle"}},
  {"schedule.final_div_factor", Number, "10000", "The last step's rate is the first's divided by this.",
   {.range = kPositive, .only_for = "one_cycle"}},

  {"strategy.name", Text, "allreduce", "How workers combine their gradients.",
   {.choices = "allreduce ps-sync ps-async average"}},
  {"strategy.backups", Integer, "0", "How many of the workers a step need not wait for.",
   {.range = {0, 4095}, .only_for = "ps-sync", .effect = Operation}},
  {"strategy.staleness", Integer, "", "The most earlier steps that may be unfinished when one begins.",
   {.range = {0, 1e9}, .only_for = "ps-async", .effect = Operation}},
  {"strategy.local_steps", Integer, "8", "How many steps each worker takes alone, before they average their weights.",
   {.range = {1, 1e6}, .only_for = "average"}},
  {"strategy.wire", Text, "fp32", "The type in which gradients travel. `bf16` halves the traffic.",
   {.choices = "fp32 bf16", .only_for = "allreduce"}},

  {"cluster.queue", Text, "", "The queue of YARN or Kueue, or Slurm's partition.", {.effect = Operation}},
  {"cluster.node_label", Text, "", "The label of the nodes to run on, for YARN and for Spark on YARN.", {.effect = Operation}},
  {"cluster.args", Text, "", "More arguments for the engine's client, quoted as for a shell.", {.effect = Operation}},
  {"cluster.bundle", Text, "", "A path or URL at which the nodes find what `bivy bundle` made, so that none is shipped.",
   {.effect = Operation}},
  {"cluster.image", Text, "buildpack-deps:stable-curl", "The image of Kubernetes pods. It needs a shell, tar and gzip, and "
   "curl, wget or bash. For HTTPS it needs certificates, and curl or wget.", {.effect = Operation}},
  {"cluster.volume", Text, "", "A volume claim for the pods to mount, as CLAIM:/PATH.", {.effect = Operation}},
  {"cluster.pod_template", Path, "", "A file with parts of a Pod, such as a service account or tolerations, to lay over Bivy's.",
   {.effect = Operation}},
  {"cluster.manifest", Text, "", "Write the Kubernetes manifest to this file, or `-`, for you to apply.",
   {.effect = Command}},

  {"stream.rows", Integer, "262144", "The most rows of a stream that are shuffled together, and that come between two "
                                     "published models.", {.range = kCount, .effect = Operation}},
  {"stream.every", Duration, "1m", "How long to wait for that many records of Kafka.", {.effect = Operation}},
  {"stream.follow", Flag, "true", "Wait for new records of Kafka. Otherwise the job ends once it has had them all.",
   {.effect = Operation}},
  {"stream.since", Duration, "", "Begin a new run at the records of Kafka that are this recent, and not at the earliest.",
   {.effect = Operation}},
  {"stream.config", Path, "", "A file of librdkafka's properties, such as those for TLS and SASL.", {.effect = Operation}},

  {"image.mean", Texts, "", "For each channel, or for all, what is taken from an image's values."},
  {"image.std", Texts, "", "What they are then divided by."},
  {"image.flip", Flag, "false", "In training, mirror each image half of the time."},
  {"image.shift", Integer, "0", "In training, pad each image by this many pixels, and crop it back at random.",
   {.range = {0, 4096}}},
  {"image.invariant", Texts, "", "The columns that stay as they are when the image is mirrored or shifted."},

  {"table.filter", Texts, "", "Read only the partitions of the data that meet these conditions, such as `day>=2024-03-01`."},
  {"table.version", Integer, "", "The version of a Delta table, or the id of an Iceberg table's snapshot. Without it, the current one.",
   {.range = {0, 1e19}}},

  {"csv.delimiter", Text, kAuto, "One character, or `tab`. `auto` decides from each file."},
  {"csv.encoding", Text, kAuto, "Any name that iconv knows. `auto` decides from each file."},
  {"csv.skip_lines", Integer, kAuto, "How many lines stand above the header.", {.range = {0, 1e6}}},
  {"libsvm.first_index", Integer, kAuto, "The index of the first feature. `auto` is 0 if training finds that index, and otherwise 1.",
   {.range = {0, 1}}},
  });
  // clang-format on
}

constexpr auto kCommonOptions = option_table();

/// Those options, with what each kind of model adds.
class AllOptions {
 public:
  AllOptions() : rows_(kCommonOptions.begin(), kCommonOptions.end()) {
    row("model.name")->fallback = model_options().front()->name();
    for (const ModelOptions* kind : model_options()) {
      if (kind->name() != kOwnModel) append(row("model.name")->rules.choices, kind->name());
      for (const Option& option : kind->options()) add(option, kind->name());
      for (const auto& [key, value] : kind->defaults()) {
        append(row(key)->help, fmt::format("For {} the default is {}.", kind->name(), value));
      }
    }
  }

  std::span<const Option> rows() const { return rows_; }

 private:
  std::vector<Option>::iterator row(std::string_view key) { return std::ranges::find(rows_, key, &Option::key); }

  void add(const Option& option, std::string_view kind) {
    auto same = row(option.key);
    if (same == rows_.end()) {
      same = rows_.insert(row(option.table().empty() ? "threshold" : "model.average"), option);
    } else {
      append(same->help, option.help);
    }
    append(same->rules.only_for, kind);
  }

  void append(std::string_view& text, std::string_view more) {
    text = texts_.emplace_back(fmt::format("{}{}{}", text, text.empty() ? "" : " ", more));
  }

  std::vector<Option> rows_;
  /// What the rows' views point into.
  std::deque<std::string> texts_;
};

}  // namespace

std::span<const Option> options() {
  static const AllOptions kAll;
  return kAll.rows();
}

}  // namespace bivy::train
