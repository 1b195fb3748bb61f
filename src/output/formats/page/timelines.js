// A run's timelines: the view that its panels share, the buttons that move it, and the list of its GPUs.

const PANELS_AT_FIRST = 16;
const PANELS_AT_A_TIME = 128;
const OPEN_AT_FIRST = 2;

class Run {
  constructor(data) {
    Object.assign(this, { length: data.length, phases: data.phases, drawnPanels: new Set(), isMoving: false });
    this.channels = data.channels.map((channel, index) => ({
      ...channel,
      index,
      title: channel.name[0].toUpperCase() + channel.name.slice(1),
      colourName: seriesColourName(index),
    }));
    this.whole = data.gpus.reduce(([from, to], gpu) => [Math.min(from, gpu.start), Math.max(to, endOf(gpu))], [0, data.length]);
    this.view = this.whole;
    this.isLong = data.length >= 300;
    this.narrowest = data.gpus.reduce((least, gpu) => Math.min(least, gpu.width * 4), this.whole[1] - this.whole[0]);
    const edges = [this.whole[0], ...data.judged.flat(), this.whole[1]];
    this.unjudged = Array.from({ length: edges.length / 2 }, (_, at) => edges.slice(2 * at, 2 * at + 2));
  }

  phaseColour(index) {
    return colour(seriesColourName([0, 3, 4, 5][index % 4]));
  }

  lastsThroughout(finding) {
    return finding.to - finding.from >= this.length * 0.95;
  }

  show([from, to]) {
    const [first, last] = this.whole;
    const width = Math.max(to - from, this.narrowest);
    const start = clamp((from + to - width) / 2, first, last - width);
    this.view = width >= (last - first) * 0.9999 ? this.whole : [start, start + width];
    this.isMoving = true;
    for (const panel of this.drawnPanels) panel.follow();
    this.isMoving = false;
    this.onMoved();
  }

  /** By so many widths of the view, for each of its ends. */
  move(start, end) {
    const [from, to] = this.view;
    this.show([from + start * (to - from), to + end * (to - from)]);
  }

  pointAt(time) {
    for (const panel of this.drawnPanels) panel.pointAt(time);
  }
}

function makeToolbar(run) {
  const button = (text, title, action) => {
    const made = Object.assign(element("button", "", text), { title, ariaLabel: title });
    made.addEventListener("click", action);
    return made;
  };
  const whenZoomed = [
    button("−", "Zoom out", () => run.move(-0.5, 0.5)),
    button("←", "Earlier", () => run.move(-0.5, -0.5)),
    button("→", "Later", () => run.move(0.5, 0.5)),
    button("All", "Show the whole run", () => run.show(run.whole)),
  ];
  const range = element("output");
  run.onMoved = () => {
    const precision = (run.view[1] - run.view[0]) / 100;
    range.textContent = run.view.map((time) => timeText(time, precision, run.isLong)).join(" to ");
    for (const each of whenZoomed) each.disabled = run.view === run.whole;
  };
  run.onMoved();
  return element("div", "toolbar", button("+", "Zoom in", () => run.move(0.25, -0.25)), ...whenZoomed, range);
}

function timelineKey(data) {
  const anyGpu = (test) => data.gpus.some(test);
  const shade = (tone, text) => (anyGpu((gpu) => gpu.findings.some((each) => each.tone === tone)) ? keyEntry("shade", tone, text) : "");
  return element(
    "div", "key",
    shade("bad", "contaminated"), shade("doubtful", "inconclusive"), shade("faint", "note"),
    keyEntry("hatch", "faint", "not judged"),
    anyGpu((gpu) => gpu.gaps.some(Boolean)) ? keyEntry("strip", "faint", "readings missing") : "",
    anyGpu((gpu) => gpu.lock) ? element("span", "", "- - the clock's lock") : "",
    element("span", "", "Drag to zoom, shift-drag to move, double-click for all."),
  );
}

function overviewPanel(run, gpus) {
  const troubled = gpus.filter((gpu) => gpu.findings.some((finding) => finding.tone !== "faint")).length;
  const subject = {
    label: `All ${gpus.length} GPUs`,
    remark: `from the lowest to the highest${troubled ? `; ${troubled} with findings` : ""}`,
    findings: gpus.flatMap((gpu) => gpu.findings.filter((finding) => finding.tone !== "faint")),
    lock: gpus.every((gpu) => gpu.lock === gpus[0].lock) ? gpus[0].lock : null,
    traceOf: (channel) => envelopeOf(gpus, channel, run.whole),
  };
  return new Panel(run, subject, true);
}

function gpuPanel(run, gpu, isOpen) {
  const subject = {
    ...gpu,
    remark: gpu.model + (gpu.judged ? "" : ", not judged"),
    listsFindings: true,
    traceOf: (channel) => traceOf(gpu, channel),
  };
  return new Panel(run, subject, isOpen);
}

/** The GPUs that match the filter, a few at first. */
function makeGpuList(run, gpus, filter) {
  const list = element("div", "gpus");
  const more = element("button", "more");
  const panels = new Map();
  const hasTrouble = (gpu) => gpu.findings.some((finding) => finding.tone !== "faint");
  const panelOf = (gpu) => {
    const place = gpus.indexOf(gpu);
    if (!panels.has(gpu)) panels.set(gpu, gpuPanel(run, gpu, place === 0 || (place < OPEN_AT_FIRST && hasTrouble(gpu))));
    return panels.get(gpu).element;
  };
  const fill = (count) => {
    const wanted = filter.value.trim().toLowerCase();
    const words = (gpu) => [gpu.label, gpu.uuid, ...gpu.findings.map((finding) => finding.rule)];
    const matching = gpus.filter((gpu) => words(gpu).some((word) => word.toLowerCase().includes(wanted)));
    list.replaceChildren(...(matching.length ? matching.slice(0, count).map(panelOf) : [element("p", "", "No GPU matches.")]));
    more.hidden = matching.length <= count;
    more.textContent = `Show more (${matching.length - count} left)`;
  };
  more.addEventListener("click", () => fill(list.children.length + PANELS_AT_A_TIME));
  filter.addEventListener("input", () => fill(PANELS_AT_FIRST));
  fill(PANELS_AT_FIRST);
  return [list, more];
}

function showTimelines(section) {
  const data = dataOf(section);
  if (!data.gpus.length) return;
  const run = new Run(data);
  const judged = data.gpus.filter((gpu) => gpu.judged);
  const toolbar = makeToolbar(run);
  const hint = "Find a node, GPU or rule";
  const filter = Object.assign(element("input"), { type: "search", placeholder: hint, ariaLabel: hint });
  if (data.gpus.length > PANELS_AT_FIRST) toolbar.append(filter);
  section.append(toolbar, timelineKey(data), judged.length > 1 ? overviewPanel(run, judged).element : "",
                 ...makeGpuList(run, data.gpus, filter));
}

addEventListener("DOMContentLoaded", () => document.querySelectorAll(".timelines").forEach(showTimelines));
