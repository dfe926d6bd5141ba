// Prints docs/onnx-operators.md from the importer's tables.
#include <iostream>
#include <set>

#include "formats/onnx/importer.hpp"
#include "formats/onnx/registry.hpp"

namespace plait::onnx {
namespace {

void PrintDomain(std::string_view title, std::string_view domain) {
  constexpr size_t kLineWidth = 120;
  std::multiset<std::string_view> names;
  for (const Operators family : FamiliesOf(domain)) {
    for (const Operator& op : family) {
      names.insert(op.name);
    }
  }
  std::cout << "\n## " << title << " (" << names.size() << ")\n\n";
  std::string line;
  for (const std::string_view name : names) {
    line += line.empty() ? "" : ",";
    if (line.size() + name.size() + 2 > kLineWidth) {
      std::cout << line << '\n';
      line.clear();
    }
    line.append(line.empty() ? "" : " ").append(name);
  }
  std::cout << line << '\n';
}

}  // namespace
}  // namespace plait::onnx

int main() {
  namespace onnx = plait::onnx;
  std::cout << "# Supported ONNX operators\n\n"
            << "For opsets " << onnx::kOldestOpset << " to " << onnx::kNewestOpset
            << ". [ONNX import](onnx.md) lists the forms of them that are refused.\n"
            << "`build/tests/list_operators` prints this page from the importer's tables, and a test keeps "
               "it current.\n";
  onnx::PrintDomain("ai.onnx", "");
  onnx::PrintDomain(onnx::kMicrosoftDomain, onnx::kMicrosoftDomain);
}
