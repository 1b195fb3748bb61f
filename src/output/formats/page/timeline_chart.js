// One channel's chart: a band from the lowest to the highest reading, over the findings, phases and gaps.

const Y_AXIS_WIDTH = 38;
const TIME_STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];

/** "1.25 s", or "1:02:03" where the run is long. */
function timeText(seconds, precision, asClock) {
  const decimals = clamp(Math.ceil(-Math.log10(precision) - 1e-9), 0, 3);
  const size = Number(Math.abs(seconds).toFixed(decimals));
  const sign = seconds < 0 && size > 0 ? "−" : "";
  if (!asClock) return `${sign}${size.toFixed(decimals)} s`;
  const minutes = String(Math.floor(size / 60) % 60).padStart(2, "0");
  const rest = (size % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${sign}${Math.floor(size / 3600)}:${minutes}:${rest}`;
}

function timeTicker(asClock) {
  return (from, to, pixels) => {
    const least = ((to - from) * 75) / pixels;
    const byClock = TIME_STEPS.find((step) => step >= least) ?? roundStep(least / 86400) * 86400;
    const step = asClock && least > 10 ? byClock : roundStep(least);
    return ticksBy(step, from, to, (time) => timeText(time, step, asClock));
  };
}

/** Fills the union of the stretches. Each is at least `least` pixels wide, so that a short one still shows. */
function fillStretches(context, chart, stretches, { top, height, least = 0 }) {
  const area = chart.getArea();
  context.beginPath();
  for (const [from, to] of stretches) {
    const [left, right] = [chart.toDomXCoord(from), chart.toDomXCoord(to)];
    const extra = Math.max(0, least - (right - left)) / 2;
    const [start, end] = [left - extra, right + extra].map((x) => clamp(x, area.x, area.x + area.w));
    if (end > start) context.rect(start, top ?? area.y, end - start, height ?? area.h);
  }
  context.fill();
}

function hatching(context) {
  const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
  const pen = tile.getContext("2d");
  pen.strokeStyle = colour("faint");
  strokeThrough(pen, [[0, 6], [6, 0]]);
  return context.createPattern(tile, "repeat");
}

function drawShading(context, chart, run, findings) {
  const fill = (style, alpha, stretches, least) => {
    context.fillStyle = style;
    context.globalAlpha = alpha;
    fillStretches(context, chart, stretches, { least });
  };
  context.save();
  run.phases.forEach((phase, index) => fill(run.phaseColour(index), 0.07, phase.stretches));
  fill(hatching(context), 0.3, run.unjudged);
  for (const [tone, alpha] of [["faint", 0.12], ["doubtful", 0.15], ["bad", 0.15]]) {
    // A note on the whole run would only grey the chart.
    const shown = findings.filter((each) => each.tone === tone && (tone !== "faint" || !run.lastsThroughout(each)));
    fill(colour(tone), alpha, shown.map((each) => [each.from, each.to]), 4);
  }
  context.restore();
}

/** The unbroken pieces of a line, as [x, y of the lowest, y of the highest], with one for each pixel at most. */
function piecesOf([lows, highs]) {
  const pieces = [[]];
  lows.forEach((point, at) => {
    const piece = pieces.at(-1);
    if (!Number.isFinite(point.canvasy)) return piece.length && pieces.push([]);
    const last = piece.at(-1);
    if (!last || point.canvasx - last[0] >= 1) return piece.push([point.canvasx, point.canvasy, highs[at].canvasy]);
    last[1] = Math.max(last[1], point.canvasy);
    last[2] = Math.min(last[2], highs[at].canvasy);
  });
  return pieces.filter((piece) => piece.length);
}

function drawBand(context, pieces, style) {
  context.beginPath();
  for (const piece of pieces) {
    context.moveTo(piece[0][0] - 0.5, piece[0][2]);
    for (const [x, , top] of piece) context.lineTo(x, top);
    for (const [x, bottom] of [...piece].reverse()) context.lineTo(x, bottom);
    context.closePath();
  }
  Object.assign(context, { fillStyle: style, strokeStyle: style, lineWidth: 1.3, lineJoin: "round", globalAlpha: 0.3 });
  context.fill();
  context.globalAlpha = 1;
  context.stroke();
}

function drawLock(context, chart, lock) {
  Object.assign(context, { strokeStyle: colour("faint"), lineWidth: 1 });
  context.setLineDash([4, 3]);
  strokeThrough(context, stripOf(chart, "y", lock, lock));
  context.setLineDash([]);
}

/** It spans a tenth of the top at least, lest noise look like trouble. */
function valueRangeOf(channel, extent, lock) {
  if (channel.unit === "%") return [-14, 114];
  const values = [...(extent ?? [0, 1]), ...(lock ? [lock] : [])];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const half = Math.max(high - low, Math.abs(high) * 0.1, 10 ** (1 - channel.decimals) / 5) * 0.64;
  return [(low + high) / 2 - half, (low + high) / 2 + half];
}

/** Few, since the chart is low, but at least two. */
function valueTicks(low, high, pixels) {
  const choices = [21, 13, 8].map((apart) => numberTicker(apart)(low, high, pixels).filter((tick) => tick.v >= 0));
  return choices.find((ticks) => ticks.length >= 2) ?? choices[0];
}

/** The library lifts a low label clear of the time axis, where it would name the wrong height. */
function alignValueLabels(holder, chart) {
  for (const label of holder.querySelectorAll(".dygraph-axis-label-y")) {
    const top = `${chart.toDomYCoord(Number(label.textContent))}px`;
    Object.assign(label.parentElement.style, { top, bottom: "", transform: "translateY(-50%)" });
  }
}

function makeTimelineChart(holder, { run, channel, trace, findings, lock, hasTimeAxis, ranges, onDraw }) {
  return new Dygraph(holder, trace.rows, {
    ...chartOptions(),
    ...ranges,
    labels: ["time", "lowest", "highest"],
    axes: {
      x: { drawAxis: hasTimeAxis, ticker: timeTicker(run.isLong), axisLabelWidth: 80 },
      y: { axisLabelWidth: Y_AXIS_WIDTH, ticker: valueTicks },
    },
    underlayCallback: (context, _, chart) => drawShading(context, chart, run, findings),
    plotter: ({ drawingContext: context, dygraph: chart, plotArea: area, seriesIndex, allSeriesPoints }) => {
      if (seriesIndex > 0) return;
      if (lock) drawLock(context, chart, lock);
      drawBand(context, piecesOf(allSeriesPoints), colour(channel.colourName));
      context.fillStyle = colour("faint");
      fillStretches(context, chart, trace.gaps, { top: area.y + area.h - 4, height: 4, least: 3 });
    },
    drawCallback: (chart) => {
      alignValueLabels(holder, chart);
      onDraw(chart);
    },
  });
}

/** The phases' names, above a panel's charts. */
function drawPhaseNames(canvas, chart, run) {
  const area = chart.getArea();
  Object.assign(canvas, { width: canvas.clientWidth * devicePixelRatio, height: 20 * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  const ink = colour("text");
  run.phases.forEach(({ name, stretches, tone }, index) => {
    const isSpoiled = tone === "bad" || tone === "doubtful";
    Object.assign(context, isSpoiled ? { fillStyle: colour(tone), globalAlpha: 0.6 } : { fillStyle: run.phaseColour(index), globalAlpha: 0.25 });
    fillStretches(context, chart, stretches, { top: 0, height: 20, least: 1 });
    Object.assign(context, { fillStyle: ink, globalAlpha: 1 });
    for (const stretch of stretches) {
      const [left, right] = stretch.map((time) => clamp(chart.toDomXCoord(time), area.x, area.x + area.w));
      if (right - left < 24) continue;
      context.save();
      context.beginPath();
      context.rect(left, 0, right - left - 3, 20);
      context.clip();
      context.fillText(name, left + 5, 14);
      context.restore();
    }
  });
}
