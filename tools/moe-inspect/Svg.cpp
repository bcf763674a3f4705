#include "Report.h"

#include <algorithm>
#include <array>
#include <iomanip>

using namespace moe;

namespace {

constexpr double leftMargin = 100;
constexpr double topMargin = 40;
constexpr double columnWidth = 130;
constexpr double plotHeight = 420;
constexpr double lineHeight = 14;
constexpr double characterWidth = 7;
constexpr int offsetTicks = 4;
constexpr std::array palette = {"#8dd3c7", "#bebada", "#fb8072", "#80b1d3",
                                "#fdb462", "#b3de69", "#fccde5", "#ffed6f"};

std::string escape(const std::string &text) {
  std::string escaped;
  for (char character : text) {
    if (character == '<' || character == '>' || character == '&')
      escaped += "&#" + std::to_string(character) + ";";
    else
      escaped += character >= ' ' && character <= '~' ? character : '?';
  }
  return escaped;
}

std::string readableBytes(double bytes) {
  constexpr std::array units = {"B", "KiB", "MiB", "GiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.size(); ++unit)
    bytes /= 1024;
  std::ostringstream text;
  text << std::fixed << std::setprecision(unit ? 1 : 0) << bytes << ' '
       << units[unit];
  return text.str();
}

/// Launches run from left to right, and offsets grow upwards.
class Drawing {
public:
  explicit Drawing(const Report &report)
      : report(report), bytes(workspaceBytes(*report.program, report.tokens)) {}

  std::string draw() {
    // The launches' names slant by 30 degrees into the margins.
    size_t longest = 0;
    for (size_t i = 0; i < report.launches.size(); ++i)
      longest = std::max(longest, launchLabel(i).size());
    double label = characterWidth * static_cast<double>(longest);
    double bottomMargin = label / 2 + 4 * lineHeight;
    double width = x(std::max<size_t>(report.launches.size(), 3)) +
                   std::max(label - columnWidth / 2, lineHeight);
    out << std::fixed << std::setprecision(1)
        << "<svg xmlns='http://www.w3.org/2000/svg' width='" << width
        << "' height='" << y(0) + bottomMargin
        << "' font-family='sans-serif' font-size='11'>\n"
        << "<rect width='100%' height='100%' fill='white'/>\n";
    text(leftMargin, topMargin / 2, "font-size='14'",
         "Layer " + std::to_string(report.layer->index()) + ", " +
             std::to_string(report.tokens) +
             " tokens: " + readableBytes(bytes) + " of workspace");
    drawAxes(y(0) + bottomMargin - lineHeight);
    for (size_t i = 0; i < report.regions.size(); ++i)
      drawRegion(report.regions[i], palette[i % palette.size()]);
    out << "</svg>\n";
    return out.str();
  }

private:
  static double x(double launch) { return leftMargin + columnWidth * launch; }
  double y(double offset) const {
    return topMargin + plotHeight * (1 - offset / std::max(bytes, 1.0));
  }

  void text(double left, double baseline, const char *attributes,
            const std::string &content, int degrees = 0) {
    out << "<text transform='translate(" << left << ' ' << baseline
        << ") rotate(" << degrees << ")' " << attributes << '>'
        << escape(content) << "</text>\n";
  }

  std::string launchLabel(size_t i) const {
    return std::to_string(i) + " " + report.launches[i].kernel->name()->str();
  }

  void drawAxes(double titleBaseline) {
    constexpr const char *title = "text-anchor='middle' font-size='13'";
    text(1.5 * lineHeight, topMargin + plotHeight / 2, title,
         "Offset in the workspace", -90);
    text(x(std::max<size_t>(report.launches.size(), 1) / 2.0), titleBaseline,
         title, "Launches, in order");
    for (int tick = 0; tick <= offsetTicks; ++tick) {
      double offset = bytes * tick / offsetTicks;
      out << "<path stroke='#ccc' d='M" << x(0) << ' ' << y(offset) << "H"
          << x(report.launches.size()) << "'/>\n";
      text(x(0) - 8, y(offset) + 4, "text-anchor='end'", readableBytes(offset));
    }
    for (size_t i = 0; i < report.launches.size(); ++i)
      text(x(i + 0.3), y(0) + lineHeight, "", launchLabel(i), 30);
    out << "<path fill='none' stroke='black' d='M" << x(0) << ' ' << topMargin
        << 'V' << y(0) << 'H' << x(report.launches.size());
    for (size_t i = 0; i <= report.launches.size(); ++i)
      out << 'M' << x(i) << ' ' << y(0) << "v5";
    out << "'/>\n";
  }

  void drawRegion(const Report::Region &region, const char *colour) {
    double top = y(region.offset + region.bytes);
    double height = y(region.offset) - top;
    double left = x(region.firstLaunch) + 2;
    double right = x(region.lastLaunch + 1) - 2;
    std::string label = region.name + ", " + readableBytes(region.bytes);
    out << "<rect x='" << left << "' y='" << top << "' width='" << right - left
        << "' height='" << std::max(height, 1.0) << "' fill='" << colour
        << "' stroke='#555' stroke-width='0.5'><title>" << escape(label)
        << " at " << region.offset << "</title></rect>\n";
    if (height >= lineHeight)
      text((left + right) / 2, top + height / 2 + 4, "text-anchor='middle'",
           label);
  }

  const Report &report;
  double bytes;
  std::ostringstream out;
};

} // namespace

std::string moe::formatSvg(const Report &report) {
  return Drawing(report).draw();
}
