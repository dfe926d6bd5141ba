#include "commands/summary.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tensors/elements.hpp"
#include "tensors/matrices.hpp"
#include "tensors/quantization.hpp"
#include "text/format.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

constexpr size_t kFirstValues = 8;
constexpr size_t kPrintedItems = 16;

std::string NumberText(const Json& number) {
  if (number.is_number_float()) {
    return Format("{:.6g}", number.get<double>());
  }
  return number.is_string() ? number.get<std::string>() : number.dump();
}

/// Integers are given in full, even those that a double would round.
Json FirstValues(const Tensor& tensor, const std::vector<double>& values) {
  Json first = Json::array();
  for (size_t i = 0; i < std::min(values.size(), kFirstValues); ++i) {
    if (IsFloat(tensor.Type())) {
      first.push_back(Number(values[i]));
    } else if (tensor.Type() == DataType::kUInt64) {
      first.push_back(tensor.As<uint64_t>()[i]);
    } else {
      first.push_back(tensor.Type() == DataType::kInt64 ? tensor.As<int64_t>()[i]
                                                        : static_cast<int64_t>(values[i]));
    }
  }
  return first;
}

void AddStatistics(std::vector<double> values, Json& summary) {
  summary["not_finite"] = std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (!values.empty()) {
    summary["min"] = std::ranges::min(values);
    summary["max"] = std::ranges::max(values);
    summary["mean"] =
        Number(std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size()));
  }
}

Json TopClasses(std::span<const double> scores, size_t top, const std::vector<std::string>& labels) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return std::isnan(scores[i]) ? INFINITY : -scores[i]; });
  Json classes = Json::array();
  for (const size_t index : std::span(order).first(std::min(top, order.size()))) {
    classes.push_back({{"index", index}, {"score", Number(scores[index])}});
    if (!labels.empty()) {
      classes.back()["label"] = labels[index];
    }
  }
  return classes;
}

void PrintTopClasses(const Json& items, std::ostream& out) {
  Table table("rrrl");
  table.Add({items.size() > 1 ? "item" : "", "class", "score", items[0][0].contains("label") ? "label" : ""});
  for (size_t item = 0; item < std::min(items.size(), kPrintedItems); ++item) {
    std::string number = items.size() > 1 ? std::to_string(item) : "";
    for (const Json& best : items[item]) {
      table.Add({std::exchange(number, ""), best["index"].dump(), NumberText(best["score"]),
                 best.value("label", "")});
    }
  }
  table.Print(out);
  if (items.size() > kPrintedItems) {
    out << "  and " << items.size() - kPrintedItems << " more items; --json gives them all\n";
  }
}

}  // namespace

size_t ClassCount(const Tensor& tensor) {
  const Shape& shape = tensor.GetShape();
  if (shape.Rank() == 0) {
    return 0;
  }
  const int64_t classes = shape[shape.Rank() > 1 ? 1 : 0];
  const int64_t items = shape.Rank() > 1 ? shape[0] : 1;
  return classes > 1 && items * classes == shape.Elements() ? static_cast<size_t>(classes) : 0;
}

Json Summarize(std::span<const Tensor> tensors, const TensorInfo& port, size_t top,
               const std::vector<std::string>& labels) {
  const Tensor tensor = Dequantize(tensors.front(), port);
  const std::vector<double> values = ToDoubles(tensor.View());
  Json summary = DescribeTensor(port, WholeShape(port, tensors));
  summary["elements"] = values.size();
  summary["first"] = FirstValues(tensor, values);
  AddStatistics(values, summary);
  const size_t classes = ClassCount(tensor);
  for (size_t first = 0; top > 0 && classes > 0 && first < values.size(); first += classes) {
    summary["top"].push_back(TopClasses(std::span(values).subspan(first, classes), top, labels));
  }
  return summary;
}

void PrintSummary(const Json& summary, std::ostream& out) {
  out << Printable(summary["name"].get<std::string>()) << "  " << TypeText(summary)
      << (summary.contains("quantization") ? ", dequantised" : "");
  const bool is_short = summary["elements"] == summary["first"].size();
  if (summary.contains("mean") && !is_short) {
    out << "  min " << NumberText(summary["min"]) << "  mean " << NumberText(summary["mean"]) << "  max "
        << NumberText(summary["max"]);
  }
  if (summary["not_finite"] != 0) {
    out << "  (" << summary["not_finite"] << " NaN or infinite)";
  }
  out << '\n';
  if (summary.contains("top")) {
    PrintTopClasses(summary["top"], out);
  } else if (!summary["first"].empty()) {
    for (const Json& value : summary["first"]) {
      out << "  " << NumberText(value);
    }
    out << (is_short ? "\n" : "  ...\n");
  }
  if (summary.contains("file")) {
    out << "  written to " << Printable(summary["file"].get<std::string>()) << '\n';
  }
}

}  // namespace plait::runner
