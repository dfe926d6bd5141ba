#include "files/plan_drawing.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "text/format.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

// In pixels.
constexpr double kWidth = 1000;
constexpr double kMargin = 20;
constexpr double kPlotLeft = 96;
constexpr double kPlotRight = kWidth - kMargin;
constexpr double kPlotHeight = 380;
constexpr double kLine = 20;
constexpr double kLetterWidth = 7;  // of the body text, generously, since the viewer picks the font

constexpr size_t kMostTicks = 8;

// Tableau's palette, whose colours stay apart when they are small.
constexpr auto kColours = std::to_array<std::string_view>(
    {"#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#76b7b2", "#edc948", "#b07aa1", "#ff9da7", "#9c755f"});
constexpr std::string_view kOtherColour = "#bab0ac";
constexpr std::string_view kHatching = "url(#scratch)";

constexpr std::string_view kHead =
    R"svg(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="sans-serif" font-size="12" fill="#333">
<defs><pattern id="scratch" width="5" height="5" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="2.5" height="5" fill="#fff" fill-opacity="0.8"/></pattern></defs>
<rect width="100%" height="100%" fill="#fff"/>
)svg";

std::string XmlText(std::string_view text) {
  std::string xml;
  for (const char letter : Printable(text)) {
    xml += letter == '&' ? "&amp;" : letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : std::string(1, letter);
  }
  return xml;
}

double WidthOf(std::string_view text) {
  return kLetterWidth * static_cast<double>(text.size());
}

/// Cut to fit the page.
std::string Shortened(std::string_view text, double letter_width = kLetterWidth) {
  std::string shown = Printable(text);
  auto end = static_cast<size_t>((kWidth - 2 * kMargin) / letter_width);
  if (shown.size() <= end) {
    return shown;
  }
  while ((shown[end] & 0xc0) == 0x80) {  // inside a character
    --end;
  }
  return shown.substr(0, end) + "...";
}

/// A power of two, so that each tick is a round number of some unit.
size_t OffsetStep(size_t bytes) {
  return std::bit_ceil(std::max((bytes + kMostTicks - 1) / kMostTicks, kMemoryAlignment));
}

/// `offset` is a multiple of `step`, and is written in the step's unit.
std::string OffsetLabel(size_t offset, size_t step) {
  constexpr auto kUnits = std::to_array<std::string_view>({"B", "KiB", "MiB", "GiB"});
  // Halves and quarters of a unit read better than thousands of the one below.
  const size_t unit = std::min<size_t>((std::bit_width(step) + 1) / 10, kUnits.size() - 1);
  const double size = static_cast<double>(offset) / static_cast<double>(size_t{1} << (10 * unit));
  return offset == 0 ? "0" : Format("{} {}", size, kUnits[unit]);
}

/// 1, 2 or 5 times a power of ten.
size_t TimeStep(size_t steps) {
  for (size_t power = 1;; power *= 10) {
    for (const size_t step : {power, 2 * power, 5 * power}) {
      if (steps / step <= 2 * kMostTicks) {
        return step;
      }
    }
  }
}

struct Box {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
};

/// Where a panel puts times and offsets.
struct Scale {
  double bottom = 0;
  size_t steps = 0;
  size_t bytes = 0;

  double X(size_t time) const {
    return kPlotLeft + (kPlotRight - kPlotLeft) * static_cast<double>(time) / static_cast<double>(steps);
  }
  double Y(size_t offset) const {
    return bottom - kPlotHeight * static_cast<double>(offset) / static_cast<double>(bytes);
  }
};

class Drawing {
 public:
  explicit Drawing(const PlanToDraw& plan) : plan_(plan) {
    std::map<std::string, double> areas;
    for (const PlannedBlock& block : plan.blocks) {
      steps_ = std::max(steps_, block.last + 1);
      areas[FamilyOf(block)] +=
          static_cast<double>(block.bytes) * static_cast<double>(block.last - block.first + 1);
    }
    for (const auto& entry : areas) {
      families_.push_back(entry.first);
    }
    std::ranges::stable_sort(families_, std::greater(),
                             [&](const std::string& family) { return areas[family]; });
  }

  std::string Draw() {
    constexpr double kTitleLetterWidth = 11;
    AddLine(Shortened(plan_.title, kTitleLetterWidth), R"(font-size="17" font-weight="bold")");
    AddLine(Shortened(plan_.subtitle), R"(fill="#666")");
    for (const BackendMemory& arena : plan_.required.backends) {
      if (arena.bytes > 0) {
        AddPanel(arena);
      }
    }
    if (plan_.required.TotalBytes() == 0) {
      AddLine(plan_.required.IsExact() ? "The run needs no working memory."
                                       : "The first part of the run needs no working memory.");
    }
    AddLegend();
    if (!plan_.required.IsExact()) {
      y_ += kLine / 2;
      AddLine("The plan ends where the rest of the run depends on data, at:", R"(font-weight="bold")");
      AddLine(Shortened(plan_.required.data_dependent_node));
    }
    return Format(kHead, kWidth, y_ + kMargin) + body_ + "</svg>\n";
  }

 private:
  WorkloadInfo WorkloadOf(const PlannedBlock& block) const {
    return block.workload < plan_.workloads.size() ? plan_.workloads[block.workload]
                                                   : WorkloadInfo{.op = "(output)"};
  }

  /// The operator, without what was fused into it.
  std::string FamilyOf(const PlannedBlock& block) const {
    const std::string op = WorkloadOf(block).op;
    return op.substr(0, op.find('+'));
  }

  std::string_view ColourOf(const PlannedBlock& block) const {
    const auto rank = static_cast<size_t>(std::ranges::find(families_, FamilyOf(block)) - families_.begin());
    return rank < kColours.size() ? kColours[rank] : kOtherColour;
  }

  void AddText(double x, double y, std::string_view text, std::string_view style = "") {
    body_ += Format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, style, XmlText(text));
  }

  void AddLine(std::string_view text, std::string_view style = "") {
    y_ += kLine;
    AddText(kMargin, y_, text, style);
  }

  void AddRule(const Box& box, std::string_view style) {
    body_ +=
        Format("<path d=\"M{:.1f} {:.1f}l{:.1f} {:.1f}\" {}/>\n", box.x, box.y, box.width, box.height, style);
  }

  void AddBox(const Box& box, std::string_view fill, std::string_view style = "") {
    body_ += Format(R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}" fill="{}" {}/>)", box.x,
                    box.y, box.width, box.height, fill, style);
  }

  /// Across the box or up it, if it fits either way.
  void AddLabel(const Box& box, std::string_view text, std::string_view colour) {
    constexpr double kHeight = 16;
    constexpr double kMiddleToBaseline = 4;
    const double x = box.x + box.width / 2;
    const double y = box.y + box.height / 2;
    const std::string style = Format(R"(text-anchor="middle" font-size="11" fill="{}")", colour);
    if (box.width >= WidthOf(text) && box.height >= kHeight) {
      AddText(x, y + kMiddleToBaseline, text, style);
    } else if (box.height >= WidthOf(text) && box.width >= kHeight) {
      AddText(-y, x + kMiddleToBaseline, text, style + R"svg( transform="rotate(-90)")svg");
    }
  }

  void AddAxes(const Scale& scale) {
    constexpr double kTick = 5;
    constexpr std::string_view kAxis = R"(stroke="#666")";
    const size_t step = OffsetStep(scale.bytes);
    for (size_t offset = 0; offset <= scale.bytes; offset += step) {
      AddRule({kPlotLeft, scale.Y(offset), kPlotRight - kPlotLeft, 0}, R"(stroke="#e8e8e8")");
      AddRule({kPlotLeft, scale.Y(offset), -kTick, 0}, kAxis);
      AddText(kPlotLeft - 2 * kTick, scale.Y(offset) + 4, OffsetLabel(offset, step), R"(text-anchor="end")");
    }
    for (size_t time = 0; time < scale.steps; time += TimeStep(scale.steps)) {
      const double x = (scale.X(time) + scale.X(time + 1)) / 2;
      AddRule({x, scale.bottom, 0, kTick}, kAxis);
      AddText(x, scale.bottom + kLine, std::to_string(time), R"(text-anchor="middle")");
    }
    AddRule({kPlotLeft, scale.bottom, kPlotRight - kPlotLeft, 0}, kAxis);
    AddRule({kPlotLeft, scale.bottom, 0, -kPlotHeight}, kAxis);
    AddText((kPlotLeft + kPlotRight) / 2, scale.bottom + 2 * kLine, "Time, in steps of the plan",
            R"(text-anchor="middle" fill="#666")");
    AddText(kPlotHeight / 2 - scale.bottom, kMargin + kTick, "Offset in the arena",
            R"svg(transform="rotate(-90)" text-anchor="middle" fill="#666")svg");
  }

  void AddBlock(const PlannedBlock& block, const Scale& scale) {
    constexpr double kThinnest = 1;
    constexpr double kThinnestOutlined = 3;
    const double left = scale.X(block.first);
    const double height = std::max(scale.Y(block.offset) - scale.Y(block.offset + block.bytes), kThinnest);
    const Box box{left, scale.Y(block.offset) - height, scale.X(block.last + 1) - left, height};
    const WorkloadInfo workload = WorkloadOf(block);
    const std::string size = ReadableBytes(block.bytes);
    body_ += Format("<g><title>{} {} (workload {})\n{} of {} at offset {}, steps {} to {}</title>",
                    XmlText(workload.op), XmlText(workload.name), block.workload, size,
                    block.is_scratch ? "scratch" : "tensor", block.offset, block.first, block.last);
    AddBox(box, ColourOf(block),
           std::min(box.width, box.height) >= kThinnestOutlined ? R"(stroke="#fff" stroke-width="0.6")" : "");
    if (block.is_scratch) {
      AddBox(box, kHatching);
    } else {
      // Only the first colour is too dark for black text.
      AddLabel(box, size, ColourOf(block) == kColours[0] ? "#fff" : "#111");
    }
    body_ += "</g>\n";
  }

  void AddPanel(const BackendMemory& arena) {
    y_ += kLine / 2;
    AddLine(Format("{}: an arena of {}, with at most {} in use at once", arena.backend,
                   ReadableBytes(arena.bytes), ReadableBytes(arena.peak_live_bytes)),
            R"(font-size="13" font-weight="bold")");
    const Scale scale{.bottom = y_ + kLine + kPlotHeight, .steps = steps_, .bytes = arena.bytes};
    AddAxes(scale);
    for (const PlannedBlock& block : plan_.blocks) {
      if (block.backend == arena.backend && block.bytes > 0) {
        AddBlock(block, scale);
      }
    }
    y_ = scale.bottom + 2 * kLine;
  }

  void AddLegend() {
    constexpr double kSwatch = 12;
    double x = kWidth;
    const auto add = [&](const std::string& label, std::string_view colour, bool is_hatched) {
      const double width = 3 * kSwatch + WidthOf(label);
      if (x + width > kPlotRight) {
        x = kPlotLeft;
        y_ += kLine + kLine / 4;
      }
      const Box swatch{x, y_ - kSwatch + 2, kSwatch, kSwatch};
      AddBox(swatch, colour);
      if (is_hatched) {
        AddBox(swatch, kHatching);
      }
      AddText(x + kSwatch + kSwatch / 2, y_, label);
      x += width;
    };
    for (size_t rank = 0; rank < std::min(families_.size(), kColours.size()); ++rank) {
      add(families_[rank], kColours[rank], false);
    }
    if (families_.size() > kColours.size()) {
      add("others", kOtherColour, false);
    }
    if (std::ranges::any_of(plan_.blocks, &PlannedBlock::is_scratch)) {
      add("a kernel's scratch", "#666", true);
    }
  }

  const PlanToDraw& plan_;
  size_t steps_ = 1;
  std::vector<std::string> families_;  ///< Those that cover the most of the picture come first.
  std::string body_;
  double y_ = kMargin / 2;  ///< The baseline of the last line.
};

}  // namespace

std::string DrawPlan(const PlanToDraw& plan) {
  return Drawing(plan).Draw();
}

}  // namespace plait::runner
