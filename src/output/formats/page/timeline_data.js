// Unpacks what output/run/timeline_charts.cpp writes. A trace is one channel of one GPU, or of all:
// `rows` of [time, lowest, highest], with nulls where the line breaks, and `gaps` of [from, to].

const MOST_ENVELOPE_CELLS = 8192;
const MOST_ENVELOPE_WORK = 2e6;

function endOf(gpu) {
  return gpu.start + gpu.width * (gpu.steps.reduce((sum, step) => sum + step, 0) + 1);
}

/** Calls visit(start, start of the next row, lowest, highest, whether a gap follows). The values may be null. */
function visitRows(gpu, channel, visit) {
  const values = gpu.values[channel.index];
  const steps = 10 ** channel.decimals;
  let bucket = 0;
  let low = 0;
  for (let row = 0, at = 0; row < gpu.steps.length; ++row) {
    bucket += gpu.steps[row];
    const start = gpu.start + bucket * gpu.width;
    const next = start + (gpu.steps[row + 1] ?? 1) * gpu.width;
    const breaks = ((gpu.gaps[row] >> channel.index) & 1) === 1;
    const change = values[at++];
    if (change === null) {
      visit(start, next, null, null, breaks);
    } else {
      low += change;
      visit(start, next, low / steps, (low + values[at++]) / steps, breaks);
    }
  }
}

function addGap(gaps, from, to) {
  const last = gaps.at(-1);
  if (last && from <= last[1] + 1e-6) last[1] = to;
  else gaps.push([from, to]);
}

function traceOf(gpu, channel) {
  const trace = { rows: [], gaps: [] };
  visitRows(gpu, channel, (start, next, low, high, breaks) => {
    if (low !== null) trace.rows.push([start + gpu.width / 2, low, high]);
    if (!breaks) return;
    if (trace.rows.at(-1)?.[1] !== null) trace.rows.push([start + gpu.width * 0.75, null, null]);
    addGap(trace.gaps, start, next);
  });
  return trace;
}

/** From the lowest to the highest of all GPUs. Their samples do not coincide, so each holds until its next. */
function envelopeOf(gpus, channel, [from, to]) {
  const widest = gpus.reduce((most, gpu) => Math.max(most, gpu.width), 0);
  const count = Math.ceil(Math.min((to - from) / widest, MOST_ENVELOPE_CELLS, MOST_ENVELOPE_WORK / gpus.length));
  const width = (to - from) / count;
  const lows = new Float64Array(count).fill(Infinity);
  const highs = new Float64Array(count).fill(-Infinity);
  const lacking = new Uint8Array(count);
  const cellAfter = (time) => Math.min(count, Math.ceil((time - from) / width));
  for (const gpu of gpus) {
    visitRows(gpu, channel, (start, next, low, high, breaks) => {
      const first = clamp(Math.floor((start - from) / width), 0, count - 1);
      if (breaks) lacking.fill(1, first, cellAfter(next));
      if (low === null) return;
      const end = Math.max(first + 1, cellAfter(breaks ? start + gpu.width : next));
      for (let cell = first; cell < end; ++cell) {
        lows[cell] = Math.min(lows[cell], low);
        highs[cell] = Math.max(highs[cell], high);
      }
    });
  }
  const trace = { rows: [], gaps: [] };
  lows.forEach((low, cell) => {
    const start = from + cell * width;
    trace.rows.push(low === Infinity ? [start + width / 2, null, null] : [start + width / 2, low, highs[cell]]);
    if (lacking[cell]) addGap(trace.gaps, start, start + width);
  });
  return trace;
}

/** The place of the first row at or after `time`. */
function firstRowFrom(rows, time) {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rows[middle][0] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The lowest and highest value between two times, or next to them if none lies between. Else null. */
function extentOf({ rows }, from, to) {
  let [first, end] = [firstRowFrom(rows, from), firstRowFrom(rows, to)];
  if (first === end && rows[first - 1]?.[1] != null && rows[end]?.[1] != null) [first, end] = [first - 1, end + 1];
  let [low, high] = [Infinity, -Infinity];
  for (let at = first; at < end; ++at) {
    if (rows[at][1] === null) continue;
    low = Math.min(low, rows[at][1]);
    high = Math.max(high, rows[at][2]);
  }
  return low === Infinity ? null : [low, high];
}
