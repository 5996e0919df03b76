#include "graph/formats/nnpackage/wiring.h"

#include <cstdint>
#include <string_view>

#include "graph/base/status.h"

namespace troupe::nnpackage {
namespace {

class WiringCheck {
 public:
  WiringCheck(const Manifest& manifest, absl::Span<const Graph> models, Wiring& wiring)
      : manifest_(manifest), models_(models), wiring_(wiring), marks_(models.size()) {}

  absl::Status Run() {
    for (const Graph& model : models_) wiring_.feeds.emplace_back(model.inputs().size());
    for (const Endpoint& input : manifest_.inputs) TROUPE_RETURN_IF_ERROR(Connect(nullptr, input));
    for (const Edge& edge : manifest_.edges) {
      TROUPE_RETURN_IF_ERROR(CheckOutput(edge.from));
      TROUPE_RETURN_IF_ERROR(Connect(&edge.from, edge.to));
    }
    for (const Endpoint& output : manifest_.outputs) TROUPE_RETURN_IF_ERROR(CheckOutput(output));
    for (size_t model = 0; model < models_.size(); ++model) TROUPE_RETURN_IF_ERROR(Place(model));
    return absl::OkStatus();
  }

 private:
  enum class Mark : uint8_t { kUnseen, kOnPath, kPlaced };

  absl::Status CheckAmong(const Endpoint& end, size_t count, std::string_view role) const {
    if (end.position < count) return absl::OkStatus();
    return Invalid(end.entry, ": there is no ", role, " ", end.position, " among the ", count,
                   " of ", manifest_.EntryOf(end.model));
  }
  absl::Status CheckOutput(const Endpoint& end) const {
    return CheckAmong(end, models_[end.model].outputs().size(), "output");
  }

  absl::Status Connect(const Endpoint* from, const Endpoint& to) {
    TROUPE_RETURN_IF_ERROR(CheckAmong(to, wiring_.feeds[to.model].size(), "input"));
    Wiring::Feed& feed = wiring_.feeds[to.model][to.position];
    const bool repeats_edge = from && feed.from && from->model == feed.from->model &&
                              from->position == feed.from->position;
    if (feed.to && !repeats_edge) {
      return Invalid(to.entry, ": the input is fed twice, also by ", feed.to->entry);
    }
    feed = {&to, from};
    return absl::OkStatus();
  }

  // Appends the model to the order, after all models that feed it. The manifest's limit on the
  // number of models bounds the recursion.
  absl::Status Place(size_t model) {
    if (marks_[model] == Mark::kPlaced) return absl::OkStatus();
    marks_[model] = Mark::kOnPath;
    for (size_t position = 0; position < wiring_.feeds[model].size(); ++position) {
      const auto [to, from] = wiring_.feeds[model][position];
      if (const Port& port = models_[model].inputs()[position]; !to && !port.optional) {
        return Invalid(manifest_.EntryOf(model), ": its input ", position, " ('", port.name,
                       "') is never fed; list it in pkg-inputs or model-connect");
      }
      if (!from) continue;
      if (marks_[from->model] == Mark::kOnPath) {
        return Invalid(to->entry, from->model == model ? ": the model feeds itself"
                                                       : ": the edge is on a cycle");
      }
      TROUPE_RETURN_IF_ERROR(Place(from->model));
    }
    marks_[model] = Mark::kPlaced;
    wiring_.order.push_back(model);
    return absl::OkStatus();
  }

  const Manifest& manifest_;
  const absl::Span<const Graph> models_;
  Wiring& wiring_;
  std::vector<Mark> marks_;
};

}  // namespace

absl::StatusOr<Wiring> Wiring::Of(const Manifest& manifest, absl::Span<const Graph> models) {
  Wiring wiring;
  TROUPE_RETURN_IF_ERROR(WiringCheck(manifest, models, wiring).Run());
  return wiring;
}

}  // namespace troupe::nnpackage
