#include "files/plan_drawing.hpp"

#include <cmath>

#include "support/catch.hpp"

namespace plait::runner {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

size_t Count(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

struct Block {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
  std::string fill;
  bool is_hatched = false;
};

/// The one whose title has this text.
Block Find(const std::string& svg, const std::string& title) {
  REQUIRE(Count(svg, title) == 1);
  const size_t start = svg.find("<rect", svg.find(title));
  const std::string group = svg.substr(start, svg.find("</g>", start) - start);
  const auto value = [&](const std::string& name) {
    const size_t first = group.find(' ' + name + "=\"") + name.size() + 3;
    return group.substr(first, group.find('"', first) - first);
  };
  return {std::stod(value("x")),      std::stod(value("y")), std::stod(value("width")),
          std::stod(value("height")), value("fill"),         Count(group, "url(#scratch)") == 1};
}

bool IsNear(double a, double b) {
  return std::abs(a - b) < 0.05;
}

PlanToDraw Example() {
  return {.workloads = {{"stem", "Conv+Relu"}, {"pool", "MaxPool"}, {"head", "Conv"}},
          .required = {.backends = {{"cpu", 3 * kMiB, 3 * kMiB}, {"device", 512, 512}}},
          .blocks = {{"cpu", 0, 2 * kMiB, 0, 1, 0, false},
                     {"cpu", 2 * kMiB, kMiB, 0, 0, 0, true},
                     {"cpu", 2 * kMiB, kMiB / 2, 1, 3, 1, false},
                     {"device", 0, 512, 2, 3, 2, false}}};
}

TEST_CASE("A drawing puts each block at its time and offset, in its arena's panel") {
  const std::string svg = DrawPlan(Example());
  const Block stem = Find(svg, "Conv+Relu stem (workload 0)\n2.00 MiB of tensor");
  const Block scratch = Find(svg, "1.00 MiB of scratch");
  const Block pool = Find(svg, "MaxPool pool");
  const Block head = Find(svg, "Conv head");
  CHECK(IsNear(stem.width, 2 * scratch.width));
  CHECK(IsNear(stem.height, 4 * pool.height));
  CHECK(IsNear(pool.x, scratch.x + scratch.width));
  CHECK(IsNear(pool.y + pool.height, stem.y));
  CHECK(IsNear(head.x, stem.x + stem.width));
  CHECK(head.y > stem.y + stem.height);
  CHECK((scratch.is_hatched && !stem.is_hatched));
  CHECK((stem.fill == head.fill && stem.fill != pool.fill));
  for (const char* label : {">Conv<", ">MaxPool<", ">a kernel's scratch<", ">2.5 MiB<", ">128 B<"}) {
    INFO(label);
    CHECK(Count(svg, label) == 1);
  }
  CHECK(Count(svg, "depends on data") == 0);
}

TEST_CASE("A drawing's legend gathers the operators that it has no colour for") {
  constexpr size_t kOperators = 12;
  PlanToDraw plan{.required = {.backends = {{"cpu", kMiB, kMiB}}}};
  for (size_t i = 0; i < kOperators; ++i) {
    plan.workloads.push_back({.op = "Op" + std::to_string(i)});
    plan.blocks.push_back({"cpu", 0, 64 * (i + 1), i, i, i, false});
  }
  const std::string svg = DrawPlan(plan);
  CHECK(Count(svg, ">Op11<") == 1);
  CHECK(Count(svg, ">Op0<") == 0);
  CHECK(Count(svg, ">others<") == 1);
  CHECK(Find(svg, "(workload 0)").height >= 1);
}

TEST_CASE("Names stay text in a drawing") {
  const std::string name = "</title>&\x1b\xff\xef\xbf\xbf";
  PlanToDraw plan = Example();
  plan.title = plan.subtitle = plan.workloads[1].name = plan.required.data_dependent_node = name;
  const std::string svg = DrawPlan(plan);
  CHECK(Count(svg, R"(&lt;/title&gt;&amp;\x1b\xff\uffff)") == 4);
  CHECK(Count(svg, "</title>") == plan.blocks.size());
  CHECK(Count(svg, "depends on data") == 1);
}

TEST_CASE("An empty plan is drawn as such") {
  const std::string svg = DrawPlan({.required = {.backends = {{"cpu", 0, 0}}}});
  CHECK(Count(svg, "needs no working memory") == 1);
  CHECK(Count(svg, "nan") == 0);
}

}  // namespace
}  // namespace plait::runner
