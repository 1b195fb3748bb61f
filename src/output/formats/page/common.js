// What the plots and the timelines share. Text from a record only ever goes into textContent.

const SERIES_COLOURS = 6;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** dygraphs sets a tick's label as HTML. */
function asHtml(text) {
  return element("span", "", text).innerHTML;
}

function dataOf(container) {
  return JSON.parse(container.querySelector("script").textContent);
}

/** A colour of the style sheet, which has them for light and for dark. */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function seriesColourName(index) {
  return `series-${index % SERIES_COLOURS}`;
}

function keyEntry(shape, colourName, text) {
  const swatch = element("i", `swatch ${shape}`);
  swatch.style.setProperty("--tone", `var(--${colourName})`);
  return element("span", "", swatch, text);
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

function numberText(value, digits = 6) {
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return Number(value.toPrecision(digits)).toExponential();
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

/** The least of 1, 2, 5, 10, 20 ... that is at least `size`. */
function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= size * 0.999);
}

function ticksBy(step, low, high, label) {
  const first = Math.ceil(low / step);
  const count = clamp(Math.floor(high / step) - first + 1, 0, 100) || 0;
  return Array.from({ length: count }, (_, at) => ({ v: (first + at) * step, label: label((first + at) * step) }));
}

function numberTicker(pixelsApart, leastStep = 0) {
  return (low, high, pixels) => {
    const step = Math.max(roundStep(((high - low) * pixelsApart) / pixels), leastStep);
    return ticksBy(step, low, high, (value) => numberText(value, 10));
  };
}

function chartOptions() {
  // The library's touch handlers would keep a finger from scrolling the page.
  const { mousedown, willDestroyContextMyself } = Dygraph.defaultInteractionModel;
  return {
    legend: "never",
    highlightCircleSize: 0,
    axisLineColor: colour("rule"),
    gridLineColor: colour("grid"),
    gridLineWidth: 1,
    axisLabelFontSize: 11,
    rightGap: 6,
    interactionModel: { mousedown, willDestroyContextMyself },
  };
}

/** Charts exist only near the screen, so a page of a thousand GPUs costs what a page of two does. */
function drawWhileNear(container, draw, erase) {
  let isNear = false;
  const redraw = () => {
    erase();
    if (isNear) draw();
  };
  const onSight = (entries) => {
    if (isNear === entries.at(-1).isIntersecting) return;
    isNear = !isNear;
    redraw();
  };
  new IntersectionObserver(onSight, { rootMargin: "400px" }).observe(container);
  darkScheme.addEventListener("change", redraw);
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth) redraw();
    width = innerWidth;
  });
}

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
