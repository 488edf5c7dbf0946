#include "params/client.h"

#include <numeric>

#include "params/clipper.h"

namespace bivy::params {

using enum Message::Kind;

Client::Client(const Layout& layout, std::span<net::Communicator> servers) : layout_(layout), servers_(servers) {
  call_all({.kind = Pull});
}

std::vector<Message> Client::call(std::span<const Message> requests, int first, int64_t& traffic) {
  for (size_t i = 0; i < requests.size(); ++i) send(servers_[first + i], requests[i], traffic);
  std::vector<Message> answers;
  answers.reserve(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) answers.push_back(receive(servers_[first + i], traffic));
  return answers;
}

std::vector<Message> Client::call_all(const Message::Fields& fields) {
  return call(divide(fields, {}), 0, other_traffic_);
}

std::vector<Message> Client::divide(const Message::Fields& fields, const Slices& slices) const {
  std::vector<Message> requests(servers_.size(), {fields});
  for (const auto& [name, values] : slices.values) {
    if (layout_.whole().contains(name)) requests[layout_.whole().at(name)].slices.values[name] = values;
  }
  for (const auto& [table, all] : slices.ids) {
    const std::span<int64_t> ids = all.values<int64_t>();
    const bool is_keyed = layout_.is_keyed(table);
    const auto place_of = [is_keyed](int64_t id) { return is_keyed ? keyed::bucket_of(id) : id; };
    for (int server = 0; server < layout_.servers(); ++server) {
      const Range places = is_keyed ? layout_.buckets_on(server) : layout_.rows_on(table, server);
      const int64_t first = std::ranges::lower_bound(ids, places.begin, {}, place_of) - ids.begin();
      const int64_t count = std::ranges::lower_bound(ids, places.end, {}, place_of) - ids.begin() - first;
      Slices& own = requests[server].slices;
      own.ids[table] = all.slice_rows(first, count);
      if (!is_keyed) {
        own.ids[table] = own.ids[table].clone();
        for (int64_t& id : own.ids[table].values<int64_t>()) id -= places.begin;
      }
      if (slices.sightings.contains(table)) own.sightings[table] = slices.sightings.at(table).slice_rows(first, count);
      if (slices.values.contains(table)) own.values[table] = slices.values.at(table).slice_rows(first, count);
    }
  }
  return requests;
}

TensorMap Client::pull(int64_t done, const TensorMap& ids, bool with_whole, Reading reading) {
  const Message::Fields fields{.kind = Pull, .reading = reading, .with_whole = with_whole, .known = done};
  std::vector<Message> answers =
      call(divide(fields, {ids}), 0, reading == Reading::Live ? step_traffic_ : other_traffic_);
  TensorMap pulled;
  for (const auto& [table, wanted] : ids) {
    Extents shape = layout_.model().variables().at(table).shape;
    shape[0] = wanted.size();
    auto next = (pulled[table] = Tensor(DType::Float32, shape)).bytes().begin();
    for (const Message& answer : answers) next = std::ranges::copy(answer.slices.values.at(table).bytes(), next).out;
  }
  for (Message& answer : answers) pulled.merge(answer.slices.values);
  return pulled;
}

void Client::push(const Ticket& ticket, const Contribution& contribution) {
  const std::vector<Message> requests = divide(
      {.kind = Push, .ticket = ticket, .weight = contribution.weight, .loss = contribution.loss}, contribution.slices);
  call(std::span(requests).subspan(1), 1, step_traffic_);
  call(std::span(requests).first(1), 0, step_traffic_);
}

News Client::ask(int64_t done, int64_t gate) {
  const Message request{{.kind = Ask, .known = done, .gate = gate, .bytes = take_traffic()}};
  const Message answer = call({&request, 1}, 0, step_traffic_)[0];
  const Message::Fields& fields = answer.fields;
  News news{std::vector<float>(answer.text.size() / sizeof(float)), fields.dropped, fields.bytes, fields.at_rest};
  std::ranges::copy(std::as_bytes(std::span(answer.text)), std::as_writable_bytes(std::span(news.losses)).begin());
  if (fields.ticket.step > 0) news.ticket = fields.ticket;
  return news;
}

TensorMap Client::agree_on_measure(int64_t done, TensorMap own) {
  for (const Message& answer : call_all({.kind = Measure, .known = done})) add_measures(own, answer.slices.values);
  const Message request{{.kind = SetMeasure, .known = done}, {.values = own}};
  call(std::vector(servers_.size(), request), 0, other_traffic_);
  return own;
}

void Client::keep_best(int64_t done) { call_all({.kind = KeepBest, .known = done}); }

void Client::save(int64_t done) { call_all({.kind = Save, .known = done}); }

std::optional<std::vector<std::string>> Client::saved(bool waits) {
  std::vector<std::string> notes;
  for (Message& answer : call_all({.kind = Saved, .waits = waits})) notes.push_back(std::move(answer.text));
  if (std::ranges::any_of(notes, &std::string::empty)) return std::nullopt;
  return notes;
}

TensorSources Client::weights(int64_t done, Reading reading) {
  TensorSources sources = sources_of(pull(done, {}, /*with_whole=*/true, reading));
  for (const std::string& table : layout_.tables()) {
    const auto read = [this, done, reading, table](Range rows) {
      const Tensor ids(DType::Int64, {rows.size()});
      std::iota(ids.values<int64_t>().begin(), ids.values<int64_t>().end(), rows.begin);
      return pull(done, {{table, ids}}, /*with_whole=*/false, reading).at(table);
    };
    sources.try_emplace(table, DType::Float32, layout_.model().variables().at(table).shape, read);
  }
  return sources;
}

}  // namespace bivy::params
