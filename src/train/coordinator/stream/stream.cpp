#include "train/coordinator/stream/stream.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <charconv>
#include <utility>

#include "base/random.h"
#include "base/text.h"
#include "models/model.h"
#include "train/kind/model_kind.h"
#include "train/options/choices.h"
#include "train/options/job_file.h"
#include "train/protocol/timetable.h"
#include "train/rows/bad_rows.h"

namespace bivy::train {
namespace {

/// What a checkpoint says of a stretch.
std::string span_of(const std::string& begin, const Stretch& stretch) {
  const uint64_t hash = named_stream(0, data::read_file(stretch.file));
  return Json{{"begin", stretch.begin.empty() ? begin : stretch.begin}, {"end", stretch.end}, {"hash", hash}}.dump();
}

std::string reworded(std::string message, const Stretch& stretch, std::string_view name) {
  for (size_t at = message.find(stretch.file); at != std::string::npos; at = message.find(stretch.file, at + 1)) {
    std::string place(name);
    const char* end = message.data() + at + stretch.file.size();
    for (const std::string_view unit : {", line ", ", row "}) {
      if (!std::string_view(end).starts_with(unit)) continue;
      int64_t number = 1;
      end = std::from_chars(end + unit.size(), message.data() + message.size(), number).ptr;
      place = stretch.place(number);
    }
    message.replace(at, end - message.data() - at, place);
  }
  return message;
}

std::string name_of_stream(const StreamSettings& stream) { return stream.is_from_caller() ? "the data" : stream.url; }

}  // namespace

Stream::Stream(const Job& job, RunPaths paths, const Observer& observer, const std::optional<RunState>& earlier)
    : job_(job), settings_(stream_settings(job)), paths_(std::move(paths)), observer_(observer) {
  check_for_stream(job);
  source_ = settings_.is_from_caller() ? caller_source(observer) : kafka_source(settings_);
  const auto gives_up = [&] {
    observer.progress({.phase = "waiting for rows"});
    return observer.wants_stop();
  };
  const Json span = earlier ? Json::parse(earlier->plan.data) : Json{{"end", ""}};
  if (!span.contains("end"))
    throw InputError("cannot resume, because the run was on files. Give those, or use --init-from.");
  // The brokers' addresses may change.
  const auto topic_of = [](const Job& of) { return std::string(data::base_name(stream_settings(of).url)); };
  if (const std::string before = topic_of(earlier ? job_from_string(earlier->plan.job) : job);
      before != topic_of(job)) {
    throw InputError("cannot resume, because the run was on {}. Give that, or use --init-from.", quote(before));
  }
  first_step_ = earlier ? earlier->progress.step : 0;
  // Kafka may have dropped a stretch that is done with. A caller has to pass over its rows in any case.
  const bool is_spent = !earlier || (!settings_.is_from_caller() && span.at("last_step") == first_step_);
  std::optional<Stretch> stretch = is_spent ? take(span["end"], "", first_step_, gives_up) : std::nullopt;
  if (stretch) {
    first_span_ = span_of(span["end"], *stretch);
  } else if (!earlier) {
    throw InputError("{} has no rows.", name_of_stream(settings_));
  } else {
    first_step_ = earlier->plan.first_step;
    stretch = take(span.at("begin"), span["end"], first_step_, gives_up);
    first_span_ = stretch ? span_of(span["begin"], *stretch) : "{}";
    if (Json::parse(first_span_)["hash"] != span.at("hash")) {
      throw InputError(
          "cannot resume, because {} does not give the rows that it gave before. Have it give the same "
          "from its start, or go on with --init-from in a new run.",
          name_of_stream(settings_));
    }
  }
  first_ = std::move(*stretch);
}

Stream::~Stream() { closing_ = true; }

std::optional<Stretch> Stream::take(const std::string& begin, const std::string& end, int64_t step,
                                    const std::function<bool()>& gives_up) {
  const std::optional<int64_t> steps = settings_.steps;
  if (end.empty() && steps && step >= *steps) return std::nullopt;
  const std::optional<int64_t> batch = settings_.batch;
  const int64_t unit = batch.value_or(1);
  int64_t batches = std::max<int64_t>(settings_.rows / unit, 1);
  if (batch && steps && end.empty()) batches = std::min(batches, *steps - step);
  return source_->take({data::join_path(spool_.path(), fmt::format("stretch-{}", taken_++)), begin, end, batches * unit,
                        unit, gives_up});
}

std::string Stream::reword(const std::string& message) const {
  return reworded(message, first_, name_of_stream(settings_));
}

void Stream::begin(const Job& job, Train& order) {
  job_ = job;
  settings_ = stream_settings(job);
  order.plan.first_step = first_step_;
  order.plan.data = first_span_;
  if (!settings_.is_dry_run) read_ahead(order);
}

void Stream::read_ahead(Train& order) {
  Json span = Json::parse(order.plan.data);
  span["last_step"] = order.plan.first_step + data::steps_per_epoch(data::rows_in(order.rows), *settings_.batch);
  order.plan.data = span.dump();
  next_ = std::async(std::launch::async, &Stream::encode_next, this, span["end"].get<std::string>(),
                     span["last_step"].get<int64_t>(), order.plan.model);
}

// A stretch whose rows are all bad gives no step, and is passed over.
std::optional<Stream::Encoding> Stream::encode_next(std::string begin, int64_t step, const std::string& model) {
  const models::Model trained = models::model_from_string(model, "the job's model");
  data::ReadOptions options = trained.reading(read_options(job_));
  options.is_stream = true;
  Encoding encoding;
  Job job = job_for_rows_after(job_, step);
  job.read_stretch(spool_.path());
  std::optional<BadRows> bad_rows;
  while (encoding.rows.empty()) {
    const std::optional<Stretch> stretch = take(begin, "", step, [this] { return closing_.load(); });
    if (!stretch) break;
    const auto in_stream = [&](const std::string& text) { return reworded(text, *stretch, name_of_stream(settings_)); };
    try {
      const data::Table table = data::Table::open({&stretch->file, 1}, options);
      const auto skip = [&](const std::string& fault) {
        (bad_rows ? *bad_rows : bad_rows.emplace(job)).add(in_stream(fault));
      };
      std::optional<EncodedStretch> own = kind_of(trained).encode_stretch(job, paths_, trained, table, step);
      if (!own) {
        Encoded encoded =
            encode_here(job, {.model = model, .name = fmt::format("stretch-{}", taken_)}, table, paths_.cache(), skip);
        own = {std::move(encoded.kept), model, std::move(encoded.seen)};
      }
      std::ranges::for_each(std::exchange(own->seen.bad_rows, {}), skip);
      encoding = {span_of(begin, *stretch), std::move(own->rows), own->seen.notes(), std::move(own->model)};
    } catch (const InputError& error) {
      throw InputError("{}", in_stream(error.what()));
    }
    begin = stretch->end;
    data::remove_tree(stretch->file);
  }
  if (bad_rows) bad_rows->finish(1, {.note = [&](std::string_view text) { encoding.notes.emplace_back(text); }});
  return encoding.rows.empty() ? std::nullopt : std::optional(std::move(encoding));
}

Supply::State Stream::advance(Train& order, const Progress& /*progress*/) {
  if (next_.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) return State::Waiting;
  std::optional<Encoding> encoding = next_.get();
  if (!encoding) return State::Ended;
  std::ranges::for_each(encoding->notes, observer_.note);
  for (const data::CacheFile& file : used_) data::remove_tree(file.path_in(paths_.cache()));
  used_ = std::exchange(order.rows, std::move(encoding->rows));
  order.plan.first_step = Json::parse(order.plan.data).at("last_step");
  order.plan.data = encoding->span;
  order.plan.model = std::move(encoding->model);
  read_ahead(order);
  return State::Ready;
}

}  // namespace bivy::train
