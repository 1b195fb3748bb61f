// The series of gputare history, each as a plot of plots.js with its changes under it, and their filter.

/** A few spikes would flatten all else, so the scale leaves them out, and they are drawn at its edge. */
function historyRange(series) {
  const values = series.values.filter((value, at) => value !== null && !(at in series.leftOut)).sort((a, b) => a - b);
  if (!values.length) values.push(...series.values.filter((value) => value !== null).sort((a, b) => a - b));
  const spikes = Math.floor(values.length * 0.03);
  const shown = [values[spikes], values.at(-1 - spikes), ...series.fit.map((knot) => knot.y)];
  if (series.latest) shown.push(series.values.at(-1));
  const low = Math.min(...shown);
  const high = Math.max(...shown);
  const margin = Math.max((high - low) * 0.15, Math.abs(high) * 0.01) || 1;
  return [low > 0 ? Math.max(low - margin, 0) : low - margin, high + margin];
}

function historyPlot(series, runs) {
  const [low, high] = historyRange(series);
  const inset = (high - low) * 0.02;
  const points = series.values.map((value, at) => ({
    x: at,
    y: clamp(value ?? low, low + inset, high - inset),
    tone: at === series.values.length - 1 && series.latest ? series.latest.tone : "",
    text: () => {
      const run = runs[series.runs[at]];
      const figure = value === null ? "" : `${numberText(value, 5)} ${series.unit}`.trim();
      return [...new Set([run.date, run.name, figure, series.leftOut[at]])].filter(Boolean).join(" · ");
    },
  }));
  const radius = points.length > 150 ? 1.6 : points.length > 40 ? 2.5 : 3.5;
  const leftOut = points.filter((point) => point.x in series.leftOut);
  return {
    x: { label: "", labelWidth: 90, categories: series.runs.map((run) => runs[run].date.slice(0, 10) || runs[run].name) },
    y: { label: [series.unit, `${series.better} is better`].filter(Boolean).join(", "), categories: [], range: [low, high] },
    series: [
      { name: "run", dots: true, radius, points: points.filter((point) => !(point.x in series.leftOut)) },
      { name: "level", line: true, tone: "text", points: series.fit },
      ...(leftOut.length ? [{ name: "left out", dots: true, radius: radius + 1, tone: "doubtful", points: leftOut }] : []),
    ],
    lines: [],
    bands: series.changes.map((change) => ({
      axis: "x",
      range: [change.from, change.to],
      tone: change.tone,
      label: change.tone === "good" ? "got better" : "got worse",
    })),
  };
}

function historyFigure(series, runs) {
  const figure = element("figure", "plot", element("figcaption", "", series.title));
  const notes = [series.latest, ...series.changes.toReversed()].filter(Boolean);
  // A large suite has half a million points, so a series' own are made only once it comes near the screen.
  const watcher = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    showPlot(figure, historyPlot(series, runs));
    figure.append(element("ul", "notes", ...notes.map((note) => element("li", note.tone, note.text))));
  }, { rootMargin: "600px" });
  watcher.observe(figure);
  const words = [series.title, ...notes.map((note) => note.text)].join(" ").toLowerCase();
  return { figure, words, hasNews: notes.length > 0 };
}

function showHistory(section) {
  const { runs, series } = dataOf(section);
  const charts = series.map((each) => historyFigure(each, runs));
  const search = element("input");
  search.type = "search";
  search.placeholder = search.ariaLabel = "Filter by name or commit";
  const onlyChanged = element("input");
  onlyChanged.type = "checkbox";
  const count = element("output");
  const filter = () => {
    const wanted = search.value.toLowerCase().split(/\s+/);
    for (const { figure, words, hasNews } of charts)
      figure.hidden = (onlyChanged.checked && !hasNews) || !wanted.every((word) => words.includes(word));
    count.textContent = `${charts.filter(({ figure }) => !figure.hidden).length} of ${charts.length} series`;
  };
  search.addEventListener("input", filter);
  onlyChanged.addEventListener("change", filter);
  filter();
  section.append(element("div", "toolbar", element("label", "", onlyChanged, " only those that changed"), count, search),
                 element("div", "series", ...charts.map(({ figure }) => figure)));
}

addEventListener("DOMContentLoaded", () => document.querySelectorAll(".history").forEach(showHistory));
