/// Text for people.
#pragma once

#include <cstddef>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include <plait/printable.hpp>
#include <plait/tensor.hpp>

namespace plait::runner {

/// Printable, in quotes.
std::string Quoted(std::string_view name);
/// The same, cut short, so that a file with no line ends does not flood a message.
std::string Excerpt(std::string_view text);

/// "1 run", "2 runs".
std::string Counted(size_t count, std::string_view noun);
/// "312 B", "1.50 MiB".
std::string ReadableBytes(size_t bytes);
/// "f32[1,3]".
std::string TypeAndShape(DataType type, const Shape& shape);

/// Columns that line up. Cells may hold any text, and a very long one shifts only its own row.
class Table {
 public:
  /// One letter for each column: `l` or `r`, the side that it lines up on.
  explicit Table(std::string_view alignment) : alignment_(alignment) {}

  void Add(const std::vector<std::string>& cells);
  void Print(std::ostream& out, std::string_view indent = "  ") const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace plait::runner
