// The five charts of one GPU, or of all, which follow their run's view.

const CHART_HEIGHT = 66;
const TIME_AXIS_HEIGHT = 20;

function extentText(channel, extent) {
  if (!extent) return "no reading";
  const decimals = Math.min(channel.decimals, extent[1] >= 100 ? 0 : extent[1] >= 10 ? 1 : 2);
  const [low, high] = extent.map((value) => value.toFixed(decimals));
  return `${low === high ? low : `${low}–${high}`}${channel.unit === "%" ? "" : " "}${channel.unit}`;
}

function tagsOf(findings) {
  const tones = new Map([...findings].reverse().map((finding) => [finding.rule, finding.tone]));
  return [...tones].reverse().map(([rule, tone]) => element("span", `tag ${tone}`, rule));
}

class Panel {
  /** `subject` has label, remark, findings, listsFindings, lock, and traceOf(channel). */
  constructor(run, subject, isOpen) {
    Object.assign(this, { run, subject, rows: null });
    const heading = element("summary", "", element("b", "", subject.label), " ", element("small", "", subject.remark));
    for (const tag of tagsOf(subject.findings)) heading.append(" ", tag);
    this.element = element("details", "panel", heading);
    this.element.addEventListener("toggle", () => this.build());
    this.element.open = isOpen;
    if (isOpen) this.build();
  }

  build() {
    if (this.rows) return;
    const { run, subject } = this;
    this.rows = run.channels.map((channel) => this.makeRow(channel));
    this.drawn = this.rows.filter((row) => row.holder);
    this.drawn.forEach((row, at) => {
      row.hasTimeAxis = at === this.drawn.length - 1;
      row.element.classList.toggle("last", row.hasTimeAxis);
      row.holder.style.height = `${CHART_HEIGHT + (row.hasTimeAxis ? TIME_AXIS_HEIGHT : 0)}px`;
    });
    this.phases = Object.assign(element("canvas", "phases"), { hidden: !run.phases.length });
    this.moment = element("span");
    this.cursor = Object.assign(element("div", "cursor"), { hidden: true });
    const top = element("div", "row", element("div", "row-label", this.moment), this.phases);
    this.stack = element("div", "rows", top, ...this.rows.map((row) => row.element), this.cursor);
    this.stack.addEventListener("mousemove", (event) => run.pointAt(this.timeUnder(event)));
    this.stack.addEventListener("mouseleave", () => run.pointAt(null));
    this.stack.addEventListener("dblclick", () => run.show(run.whole));
    const buttons = subject.listsFindings ? subject.findings.map((finding) => this.findingButton(finding)) : [];
    this.element.append(element("div", "panel-body", ...buttons, this.stack));
    drawWhileNear(this.stack, () => this.draw(), () => this.erase());
  }

  makeRow(channel) {
    const trace = this.subject.traceOf(channel);
    const value = element("span");
    const label = element("div", "row-label", element("b", "", channel.title), value);
    label.style.setProperty("--tone", `var(--${channel.colourName})`);
    const holder = trace.rows.some((row) => row[1] !== null) ? element("div", "chart") : null;
    const row = element("div", "row", label, holder ?? element("div", "none", "no readings"));
    row.dataset.channel = channel.name;
    return { channel, trace, value, holder, element: row, lock: channel.name === "clock" ? this.subject.lock : null };
  }

  findingButton(finding) {
    const button = element("button", "finding", element("span", `tag ${finding.tone}`, finding.rule), finding.text);
    const margin = Math.max((finding.to - finding.from) * 0.25, this.run.narrowest * 2);
    button.title = "Zoom to this finding";
    button.addEventListener("click", () => this.run.show([finding.from - margin, finding.to + margin]));
    return button;
  }

  rangesOf(row) {
    const { view } = this.run;
    return { dateWindow: [...view], valueRange: valueRangeOf(row.channel, extentOf(row.trace, ...view), row.lock) };
  }

  draw() {
    const { run, subject } = this;
    if (!this.drawn.length) return;
    // The library zooms and pans the chart under the mouse, and the others follow.
    const onDraw = (chart) => {
      const range = chart.xAxisRange();
      if (!run.isMoving && range.some((end, at) => end !== run.view[at])) queueMicrotask(() => run.show(range));
    };
    for (const row of this.drawn)
      row.chart = makeTimelineChart(row.holder, { ...row, run, findings: subject.findings, ranges: this.rangesOf(row), onDraw });
    run.drawnPanels.add(this);
    this.annotate();
  }

  erase() {
    if (this.run.drawnPanels.delete(this)) for (const row of this.drawn) row.chart.destroy();
  }

  follow() {
    for (const row of this.drawn) row.chart.updateOptions(this.rangesOf(row));
    this.annotate();
  }

  annotate() {
    drawPhaseNames(this.phases, this.drawn[0].chart, this.run);
    this.pointAt(null);
  }

  timeUnder(event) {
    if (!this.run.drawnPanels.has(this)) return null;
    const { chart } = this.drawn[0];
    const time = chart.toDataXCoord(chart.eventToDomCoords(event)[0]);
    return time >= this.run.view[0] && time <= this.run.view[1] ? time : null;
  }

  /** The labels give the range under the mouse, or without one, of all that is in view. */
  pointAt(time) {
    const { run } = this;
    const { chart, holder } = this.drawn[0];
    const pixel = (run.view[1] - run.view[0]) / chart.getArea().w;
    const range = time === null ? run.view : [time - pixel, time + pixel];
    for (const row of this.drawn) row.value.textContent = extentText(row.channel, extentOf(row.trace, ...range));
    this.moment.textContent = time === null ? "" : `at ${timeText(time, pixel, run.isLong)}`;
    this.cursor.hidden = time === null;
    if (time !== null) this.cursor.style.left = `${holder.offsetLeft + chart.toDomXCoord(time)}px`;
  }
}
