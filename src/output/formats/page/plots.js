// The x-y plots of formats/document.hpp. dygraphs has the axes and the zoom, and we draw the marks.

/** What an axis shows: every point, interval, line and band, with a margin. */
function axisRange(plot, name) {
  const { categories, fromZero, range } = plot[name];
  if (range) return range;
  if (categories.length) return name === "x" ? [-0.5, categories.length - 0.5] : [categories.length - 0.5, -0.5];
  const values = [
    ...plot.series.flatMap((series) => series.points.flatMap((point) => [point[name], ...(point[`${name}Range`] ?? [])])),
    ...plot.lines.filter((line) => line.axis === name).map((line) => line.value),
    ...plot.bands.filter((band) => band.axis === name).flatMap((band) => band.range),
    ...(fromZero ? [0] : []),
  ];
  if (!values.length) return [0, 1];
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  const margin = (high - low) * 0.08 || Math.abs(high) * 0.05 || 1;
  return [fromZero && low === 0 ? -margin / 2 : low - margin, high + margin];
}

function axisTicker(plot, name, pixelsApart) {
  const { categories } = plot[name];
  if (!categories.length) {
    const areWhole = plot.series.every((series) => series.points.every((point) => Number.isInteger(point[name])));
    return numberTicker(pixelsApart, areWhole && name === "x" ? 1 : 0);
  }
  return (from, to, pixels) => {
    const step = Math.ceil((Math.abs(to - from) * (name === "x" ? plot.x.labelWidth ?? 50 : 14)) / pixels);
    return ticksBy(step, Math.min(from, to), Math.max(from, to), (at) => asHtml(categories[at] ?? ""));
  };
}

function strokeThrough(context, spots) {
  context.beginPath();
  for (const [x, y] of spots) context.lineTo(x, y);
  context.stroke();
}

/** The corners of a strip across the plot, where `axis` runs from one value to another. */
function stripOf(chart, axis, from, to) {
  const area = chart.getArea();
  if (axis === "x") return [[chart.toDomXCoord(from), area.y], [chart.toDomXCoord(to), area.y + area.h]];
  return [[area.x, chart.toDomYCoord(to)], [area.x + area.w, chart.toDomYCoord(from)]];
}

function drawReferences(context, chart, plot) {
  const area = chart.getArea();
  context.font = "11px system-ui, sans-serif";
  for (const band of plot.bands) {
    const [[left, top], [right, bottom]] = stripOf(chart, band.axis, ...band.range);
    context.fillStyle = colour(band.tone);
    context.globalAlpha = 0.14;
    context.fillRect(left, top, Math.max(right - left, 3), bottom - top);
  }
  context.globalAlpha = 1;
  context.strokeStyle = context.fillStyle = colour("faint");
  context.lineWidth = 1;
  context.setLineDash([4, 3]);
  plot.lines.forEach((line, index) => {
    const ends = stripOf(chart, line.axis, line.value, line.value);
    strokeThrough(context, ends);
    const width = context.measureText(line.label).width;
    const [x, y] = ends[0];
    if (line.axis === "y") context.fillText(line.label, area.x + area.w - width - 4, y < area.y + 14 ? y + 12 : y - 4);
    else context.fillText(line.label, x + width + 8 > area.x + area.w ? x - width - 4 : x + 4, y + 11 + 13 * (index % 3));
  });
  context.setLineDash([]);
}

function drawPoint(context, chart, point, radius) {
  const [x, y] = chart.toDomCoords(point.x, point.y);
  const xEnds = (point.xRange ?? []).map((end) => chart.toDomXCoord(end));
  const yEnds = (point.yRange ?? []).map((end) => chart.toDomYCoord(end));
  strokeThrough(context, xEnds.map((end) => [end, y]));
  strokeThrough(context, yEnds.map((end) => [x, end]));
  for (const end of xEnds) strokeThrough(context, [[end, y - radius - 1], [end, y + radius + 1]]);
  for (const end of yEnds) strokeThrough(context, [[x - radius - 1, end], [x + radius + 1, end]]);
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
}

function drawSeries(context, chart, series, index) {
  const own = colour(series.tone ?? seriesColourName(index));
  context.lineWidth = 1.5;
  context.strokeStyle = own;
  if (series.line) strokeThrough(context, series.points.map((point) => chart.toDomCoords(point.x, point.y)));
  if (!series.dots) return;
  for (const point of series.points) {
    context.strokeStyle = context.fillStyle = point.tone ? colour(point.tone) : own;
    drawPoint(context, chart, point, series.radius ?? (series.points.length > 40 ? 2.5 : 4));
  }
}

function pointText(plot, series, point) {
  if (point.text) return point.text();
  const along = (name) => {
    const range = point[`${name}Range`];
    const value = plot[name].categories[Math.round(point[name])] ?? numberText(point[name], 5);
    const interval = range ? ` (${range.map((end) => numberText(end, 5)).join(" to ")})` : "";
    return `${plot[name].label ? `${plot[name].label}: ` : ""}${value}${interval}`;
  };
  return [point.label || series.name, along("x"), along("y")].filter(Boolean).join(" · ");
}

function pointedAt(plot, chart, [x, y]) {
  let nearest = { distance: 30, text: "" };
  for (const series of plot.series) {
    for (const point of series.points) {
      const spot = chart.toDomCoords(point.x, point.y);
      const distance = Math.hypot(spot[0] - x, spot[1] - y);
      if (distance <= nearest.distance) nearest = { distance, text: pointText(plot, series, point) };
    }
  }
  return nearest.text;
}

function plotKey(plot) {
  const entries = plot.series.map((series, index) => {
    const tones = new Set(series.points.map((point) => point.tone));
    const name = series.tone || (tones.size === 1 && [...tones][0]) || seriesColourName(index);
    return series.name && plot.series.length > 1 ? keyEntry(series.dots ? "dot" : "strip", name, series.name) : "";
  });
  const labelled = new Map(plot.bands.filter((band) => band.label).map((band) => [band.label, band.tone]));
  const bands = [...labelled].map(([label, tone]) => keyEntry("shade", tone, label));
  return element("div", "key", ...entries, ...bands);
}

function makePlotChart(holder, plot, ranges) {
  const longest = (labels) => labels.reduce((most, label) => Math.max(most, label.length), 0);
  const yLabels = plot.y.categories.length ? plot.y.categories : ranges.valueRange.map((end) => numberText(end, 4));
  const xRoom = holder.clientWidth / (plot.x.categories.length || Infinity);
  return new Dygraph(holder, ranges.dateWindow.map((x, end) => [x, ranges.valueRange[end]]), {
    ...chartOptions(),
    ...structuredClone(ranges),
    labels: ["x", "y"],
    axes: {
      x: { ticker: axisTicker(plot, "x", 70), axisLabelWidth: Math.max(plot.x.labelWidth ?? 60, xRoom * 0.8) },
      y: {
        ticker: axisTicker(plot, "y", 32),
        axisLabelWidth: clamp(longest(yLabels) * 7 + 6, 36, holder.clientWidth * 0.4),
      },
    },
    plotter: ({ drawingContext, dygraph }) => {
      drawReferences(drawingContext, dygraph, plot);
      plot.series.forEach((series, index) => drawSeries(drawingContext, dygraph, series, index));
    },
  });
}

function showPlot(figure, plot) {
  const ranges = { dateWindow: axisRange(plot, "x"), valueRange: axisRange(plot, "y") };
  const rows = plot.y.categories.length;
  const holder = element("div", "chart");
  const pointed = element("div", "pointed");
  holder.style.height = `${rows ? clamp(rows * 28 + 56, 100, 8000) : 240}px`;
  figure.classList.toggle("wide", rows > 0);
  figure.append(plotKey(plot), element("div", "axis-title", plot.y.label), holder,
                element("div", "axis-title x", plot.x.label), pointed);

  let chart = null;
  holder.addEventListener("dblclick", () => chart?.updateOptions(structuredClone(ranges)));
  holder.addEventListener("mousemove", (event) => {
    if (chart) pointed.textContent = pointedAt(plot, chart, chart.eventToDomCoords(event));
  });
  const erase = () => {
    chart?.destroy();
    chart = null;
  };
  drawWhileNear(figure, () => (chart = makePlotChart(holder, plot, ranges)), erase);
}

addEventListener("DOMContentLoaded", () => document.querySelectorAll(".plots > .plot").forEach((each) => showPlot(each, dataOf(each))));
