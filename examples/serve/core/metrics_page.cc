#include "examples/serve/core/metrics_page.h"

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"
#include "troupe/metrics.h"

namespace example {
namespace {

using Label = prometheus::ClientMetric::Label;
using Labels = std::vector<Label>;

// Troupe does the counting, so a page is only snapshots and needs no registry.
class Page {
 public:
  void Gauge(const std::string& name, const char* help, Labels labels, int64_t value) {
    Add(name, help, prometheus::MetricType::Gauge, std::move(labels)).gauge.value = value;
  }

  void Counter(const std::string& name, const char* help, Labels labels, int64_t value) {
    Add(name, help, prometheus::MetricType::Counter, std::move(labels)).counter.value = value;
  }

  void Histogram(const std::string& name, const char* help, Labels labels,
                 const troupe::Histogram& values) {
    auto& histogram =
        Add(name, help, prometheus::MetricType::Histogram, std::move(labels)).histogram;
    histogram.sample_sum = values.sum;
    for (size_t i = 0; i < values.counts.size(); ++i) {
      histogram.sample_count += values.counts[i];
      histogram.bucket.push_back(
          {histogram.sample_count, i < values.bounds.size() ? values.bounds[i] : INFINITY});
    }
  }

  std::string Text() && {
    std::vector<prometheus::MetricFamily> families;
    families.reserve(families_.size());
    for (auto& [name, family] : families_) families.push_back(std::move(family));
    return prometheus::TextSerializer().Serialize(families);
  }

 private:
  prometheus::ClientMetric& Add(const std::string& name, const char* help,
                                prometheus::MetricType type, Labels labels) {
    const prometheus::MetricFamily blank = {"troupe_" + name, help, type};
    prometheus::ClientMetric& metric =
        families_.try_emplace(name, blank).first->second.metric.emplace_back();
    metric.label = std::move(labels);
    return metric;
  }

  std::map<std::string, prometheus::MetricFamily> families_;
};

void AddRequests(Page& page, const Label& model, const troupe::Metrics& metrics) {
  for (const auto& [state, count] :
       {std::pair("queued", metrics.queued), {"running", metrics.running}}) {
    page.Gauge("requests", "Requests in flight.", {model, {"state", state}}, count);
  }
  for (const auto& [outcome, count] : {std::pair("succeeded", metrics.succeeded),
                                       {"failed", metrics.failed},
                                       {"cancelled", metrics.cancelled},
                                       {"expired", metrics.expired},
                                       {"refused", metrics.refused}}) {
    page.Counter("requests_ended_total", "Requests that have ended.", {model, {"outcome", outcome}},
                 count);
  }
  page.Histogram("request_duration_seconds", "From a request's submission to its end.", {model},
                 metrics.latency);
  page.Histogram("queue_wait_seconds", "From a request's submission to its start.", {model},
                 metrics.queue_wait);
  page.Histogram("batch_size", "Rows in a batch, or sequences in a step of generation.", {model},
                 metrics.batch_size);
  page.Gauge("model_memory_bytes", "A model's weights, arenas and cache.", {model},
             metrics.bytes_held);
}

void AddTokens(Page& page, const Label& model, const troupe::GeneratorMetrics& metrics) {
  page.Counter("prompt_tokens_total", "Tokens of prompts.", {model}, metrics.prompt_tokens);
  page.Counter("shared_tokens_total", "Tokens that were found in the cache.", {model},
               metrics.shared_tokens);
  page.Counter("generated_tokens_total", "Tokens that were generated.", {model},
               metrics.generated_tokens);
  page.Counter("cache_evictions_total", "Sequences that lost their pages of the cache.", {model},
               metrics.evictions);
  page.Histogram("time_to_first_token_seconds", "From a request's submission to its first token.",
                 {model}, metrics.time_to_first_token);
  page.Histogram("time_between_tokens_seconds", "From one token of a request to its next.", {model},
                 metrics.time_between_tokens);
  const int64_t free_pages = metrics.max_pages - metrics.used_pages - metrics.kept_pages;
  for (const auto& [state, count] : {std::pair("used", metrics.used_pages),
                                     {"kept", metrics.kept_pages},
                                     {"free", free_pages}}) {
    page.Gauge("cache_pages", "Pages of keys and values.", {model, {"state", state}}, count);
  }
}

}  // namespace

std::string MetricsPage(const Service& service) {
  Page page;
  page.Gauge("engine_threads", "The most threads that compute at once.", {},
             service.engine().threads());
  page.Gauge("engine_memory_bytes", "The engine's memory, pooled or in use.", {},
             service.engine().counters().bytes_held);
  for (const auto& [name, model] : service.models()) {
    const Label label = {"model", name};
    if (const std::optional<troupe::Generator> generator = model->generator()) {
      const troupe::GeneratorMetrics metrics = generator->metrics();
      AddRequests(page, label, metrics);
      AddTokens(page, label, metrics);
    } else {
      AddRequests(page, label, model->executor().metrics());
      page.Gauge("sequences", "Sequences that are open.", {label}, model->sequences()->open());
    }
    for (const auto& [outcome, count] :
         {std::pair("succeeded", model->reloads()), {"failed", model->failed_reloads()}}) {
      page.Counter("reloads_total", "Attempts to read a model's files again.",
                   {label, {"outcome", outcome}}, count);
    }
  }
  return std::move(page).Text();
}

}  // namespace example
