// The chart of gain against cost, and the timeline.

const MOST_LABELS = 12;
const KINDS = new Map([
  ["front end", "--violet"], ["compile", "--amber"], ["disk", "--link"],
  ["settled", "--good"], ["unfolded", "--teal"], ["failure", "--bad"],
]);

const KIND_NAMES = new Map([
  ["front end", "read the Python"], ["compile", "compiled"], ["disk", "loaded from the cache"],
  ["settled", "chose the fastest code"], ["unfolded", "stopped folding a value"], ["failure", "failed"],
]);

const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// From round values around these, laid between two pixels.
function logScale(values, from, to) {
  const logs = values.map(Math.log10), low = Math.min(...logs) - 0.05, high = Math.max(...logs) + 0.05;
  const room = Math.max(2, Math.abs(to - from) / (to < from ? 30 : 60)), step = Math.ceil((high - low) / room);
  const round = [];
  for (let power = Math.floor(low); power <= high + step; power += step) {
    round.push(...(3 * (high - low) < room ? [1, 2, 5] : [1]).map((digit) => power + Math.log10(digit)));
  }
  const least = round.findLast((log) => log <= low), most = round.find((log) => log >= high);
  const at = (value) => from + ((Math.log10(value) - least) / (most - least)) * (to - from);
  const ticks = round.filter((log) => least <= log && log <= most).map((log) => 10 ** log);
  return { at, ticks, least: 10 ** least, most: 10 ** most };
}

// Code from the cache cost this run nothing, so it is placed by what its one compile took.
const chartedCost = (row) => row.cost || row.compile_seconds;

function pointLabels(points, right) {
  const boxes = [], labels = [];
  for (const { row, x, y } of points.slice(0, 200)) {
    const text = shortened([nameOf(row), row.candidate !== "folded" && row.candidate, constantsOf(row)].filter(Boolean).join(" "), right > 600 ? 40 : 14), width = 6.7 * text.length;
    const left = x + 9 + width < right ? x + 9 : x - 9 - width;
    const covers = (other) => other.x > left - 4 && other.x < left + width + 4 && Math.abs(other.y - y) < 10;
    const overlaps = (box) => left < box.right && box.left < left + width && Math.abs(box.y - y) < 14;
    if (labels.length === MOST_LABELS || boxes.some(overlaps) || points.some(covers)) continue;
    boxes.push({ left, right: left + width, y });
    labels.push(svg("text", { class: "name", x: left, y: y + 4 }, text));
  }
  return labels;
}

function gainChart(rows, width, reveal) {
  const shown = rows.filter((row) => row.gain != null && chartedCost(row) > 0);
  if (!shown.length) {
    return note("No specialization here was timed against its generic kernel. ", code("PROTEUS_JIT=auto"),
      " and ", code("tune"), " do that.");
  }
  const hasLosers = shown.some((row) => row.gain <= 0);
  const left = 62, right = width - 20, top = 22, bottom = 290, floor = bottom + (hasLosers ? 30 : 0);
  const costs = shown.map(chartedCost), xs = logScale(costs, left, right);
  const ys = logScale([...shown.map((row) => row.gain).filter((gain) => gain > 0), ...costs], bottom, top);
  const points = shown.map((row) => ({ row, x: xs.at(chartedCost(row)), y: row.gain > 0 ? ys.at(row.gain) : floor - 13 }));
  const [from, to] = [Math.max(xs.least, ys.least), Math.min(xs.most, ys.most)];
  const circle = ({ row, x, y }) => svg("circle", {
    cx: x, cy: y, r: shown.length > 2000 ? 2 : shown.length > 200 ? 3.5 : 5,
    class: `${row.gain > chartedCost(row) ? "good" : "bad"} ${row.cost ? "" : "cached"}`,
    onclick: () => (hideTip(), reveal(row)),
    onpointerleave: hideTip,
    onpointermove: (event) => showTip(event, h("b", {}, shortened(nameOf(row), 200)), code(shortened(constantsOf(row), 200)),
      `${row.candidate}: ${ratio(speedupOf(row))} in ${counted(row.launches, "launch", "launches")}`,
      `saved ${time(row.gain)}; ${row.cost ? "compiling took" : "compiled earlier in"} ${time(chartedCost(row))}`),
  });
  return [
    note("Each point is a specialization. Above the dashed line it saved more than it took to compile. ",
      shown.some((row) => !row.cost) && "A hollow one came from the cache."),
    svg("svg", { width, height: floor + 38, role: "img", "aria-label": "Time saved against compile time" },
      hasLosers && [
        svg("rect", { class: "band", x: left, y: bottom + 4, width: right - left, height: 26 }),
        svg("text", { x: left - 6, y: floor - 9, "text-anchor": "end" }, "no gain"),
      ],
      xs.ticks.map((tick) => [
        svg("line", { class: "rule", x1: xs.at(tick), x2: xs.at(tick), y1: top, y2: floor }),
        svg("text", { x: xs.at(tick), y: floor + 16, "text-anchor": "middle" }, time(tick)),
      ]),
      ys.ticks.map((tick) => [
        svg("line", { class: "rule", x1: left, x2: right, y1: ys.at(tick), y2: ys.at(tick) }),
        svg("text", { x: left - 6, y: ys.at(tick) + 4, "text-anchor": "end" }, time(tick)),
      ]),
      svg("text", { x: 0, y: 10 }, "kernel time saved"),
      svg("text", { x: (left + right) / 2, y: floor + 34, "text-anchor": "middle" }, "compile time"),
      svg("line", { class: "even", x1: xs.at(from), y1: ys.at(from), x2: xs.at(to), y2: ys.at(to) }),
      [...points].reverse().map(circle),
      pointLabels(points, right)),
  ];
}

const allEvents = run.events.map(([start, seconds, process, kind, kernel, text]) =>
  ({ start, seconds, process, kind: run.texts[kind], kernel: run.texts[kernel], text: run.texts[text] }));

// It is a canvas, since there may be a thousand lanes and sixty thousand events.
class Timeline {
  constructor() {
    this.canvas = h("canvas", {
      role: "img",
      "aria-label": "Compiles and other events over time",
      onpointerdown: (event) => {
        this.drag = [event.offsetX, event.offsetX];
        this.canvas.setPointerCapture(event.pointerId);
      },
      onpointermove: (event) => (this.drag ? ((this.drag[1] = event.offsetX), this.paint()) : this.point(event)),
      onpointerup: () => this.zoom(),
      onpointercancel: () => ((this.drag = null), this.paint()),
      onpointerleave: hideTip,
    });
    this.controls = h("div", { class: "bar" });
    this.element = h("div", {}, this.controls, this.canvas);
    this.grouping = run.processes.length > 1 ? "By process" : "By kernel";
    this.end = Math.max(1e-3, largest(allEvents.map((event) => event.start + event.seconds)),
      largest(run.processes.map((process) => process.start + process.seconds)));
  }

  show(events) {
    const byProcess = this.grouping === "By process";
    const names = byProcess
      ? [...run.processes].sort((a, b) => a.rank - b.rank).map((process) => process.number)
      : [...new Set(events.map((event) => event.kernel))];
    const lanes = new Map(names.map((name) => [name, []]));
    for (const event of events) lanes.get(byProcess ? event.process : event.kernel).push(event);
    this.events = events;
    this.lanes = [...lanes].map(([name, own]) => ({
      label: byProcess ? labelOf(run.processes[name]) : name,
      events: own.sort((a, b) => b.seconds - a.seconds),
    }));
    const kinds = new Set(events.map((event) => event.kind));
    const regroup = (grouping) => ((this.grouping = grouping), this.show(events));
    refill(this.controls,
      [...KINDS].filter(([kind]) => kinds.has(kind)).map(([kind, color]) =>
        h("span", {}, h("span", { class: "swatch", style: { background: `var(${color})` } }), KIND_NAMES.get(kind))),
      h("span", { class: "apart soft" }, !this.range && "Drag to zoom"),
      this.range && h("button", { onclick: () => ((this.range = null), this.show(events)) }, "Whole run"),
      run.processes.length > 1 && toggles(["By process", "By kernel"], this.grouping, regroup));
    this.paint();
  }

  measure() {
    const width = Math.max(200, this.canvas.clientWidth), [from, to] = this.range ?? [0, this.end];
    const left = Math.min(width * 0.28, 14 + 6.7 * Math.min(28, largest(this.lanes.map((lane) => lane.label.length))));
    const scale = (width - 22 - left) / (to - from), lane = Math.min(26, 500 / this.lanes.length);
    return { width, left, from, to, scale, lane, x: (seconds) => left + (seconds - from) * scale };
  }

  paint() {
    const { width, left, from, to, lane, x } = this.measure(), bottom = lane * this.lanes.length;
    this.canvas.style.height = `${bottom + 22}px`;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: (bottom + 22) * devicePixelRatio });
    const pen = this.canvas.getContext("2d"), theme = getComputedStyle(this.canvas);
    const color = (name) => theme.getPropertyValue(name);
    const colors = new Map([...KINDS].map(([kind, name]) => [kind, color(name)]));
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: `11px ${color("--code")}`, textBaseline: "middle", textAlign: "center" });

    const rough = (to - from) / Math.max(2, (width - left) / 80), decade = 10 ** Math.floor(Math.log10(rough));
    const step = decade * [1, 2, 5, 10].find((each) => each * decade >= rough * 0.99);
    for (let n = Math.ceil(from / step), ticks = 0; n * step <= to && ticks < 99; n++, ticks++) {
      pen.fillStyle = color("--line");
      pen.fillRect(Math.round(x(n * step)), 0, 1, bottom + 3);
      pen.fillStyle = color("--soft");
      pen.fillText(`${Number((n * step).toPrecision(12))} s`, x(n * step), bottom + 13);
    }
    pen.textAlign = "right";
    const every = Math.ceil((lane < 15 ? 25 : 15) / lane), gap = lane > 5 ? lane / 5 : 0;
    this.lanes.forEach(({ label }, i) => {
      if (i % every === 0) pen.fillText(shortened(label, Math.floor((left - 8) / 6.7)), left - 8, Math.max(6, (i + 0.5) * lane));
    });
    pen.beginPath();
    pen.rect(left, 0, width, bottom);
    pen.clip();
    // The rarer kinds come last, so that a thousand lanes do not paint over them.
    const layers = [(kind) => kind !== "compile" && kind !== "failure", (kind) => kind === "compile", (kind) => kind === "failure"];
    for (const isIn of lane < 2 ? layers : [() => true]) {
      this.lanes.forEach(({ events }, i) => {
        for (const event of events) {
          if (!isIn(event.kind) || event.start > to || event.start + event.seconds < from) continue;
          const start = Math.max(x(event.start), 0), length = Math.min(x(event.start + event.seconds), width) - start;
          pen.fillStyle = colors.get(event.kind) ?? color("--soft");
          const least = event.kind === "failure" ? 6 : 1, height = Math.max(least, lane - 2 * gap);
          pen.fillRect(start, (i + 0.5) * lane - height / 2, Math.max(2, least, length - 1), height);
        }
      });
    }
    if (this.drag) {
      Object.assign(pen, { globalAlpha: 0.2, fillStyle: color("--link") });
      pen.fillRect(this.drag[0], 0, this.drag[1] - this.drag[0], bottom);
    }
  }

  point(pointer) {
    const { lane, x } = this.measure(), reach = lane < 2 ? 1.5 : 0;
    const near = this.lanes.slice(Math.max(0, (pointer.offsetY - reach) / lane), (pointer.offsetY + reach) / lane + 1);
    const isUnder = (event) => x(event.start) - 3 <= pointer.offsetX && pointer.offsetX <= x(event.start + event.seconds) + 4;
    const event = near.flatMap((each) => each.events).findLast(isUnder);
    if (!event) return hideTip();
    const where = run.processes.length > 1 ? `${DOT}${labelOf(run.processes[event.process])}` : "";
    showTip(pointer, h("b", {}, shortened(event.kernel, 200)),
      `${KIND_NAMES.get(event.kind) ?? event.kind} at ${time(event.start)}${event.seconds ? `, for ${time(event.seconds)}` : ""}${where}`, soft(event.text));
  }

  zoom() {
    const { left, from, to, scale } = this.measure(), drag = this.drag ?? [0, 0];
    const [start, end] = drag.sort((a, b) => a - b).map((at) => Math.min(to, from + Math.max(0, at - left) / scale));
    if ((end - start) * scale > 6 && end - start > 1e-6) this.range = [start, end];
    this.drag = null;
    this.show(this.events);
  }
}
