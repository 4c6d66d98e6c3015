// The tables, and the page as a whole.

const DIGESTS = ["source", "callee", "linked", "loop", "code"]; // the values of these changes tell a reader nothing
const sentence = (text) => (text ? prose(`${text[0].toUpperCase()}${text.slice(1)}.`) : NONE);
const shapeOf = (sizes) => (sizes.some((size) => size != null) ? sizes.map((size) => size ?? "any").join(` ${TIMES} `) : NONE);
const originOf = (row) =>
  Object.entries(row.origins).map(([origin, n]) => (run.processes.length > 1 ? `${count(n)} ${origin}` : origin)).join(", ");
const causesOf = (kernel) => [...kernel.changed, ...(kernel.rivals ? [["other candidates", kernel.rivals]] : [])];
const changesOf = (kernel) => causesOf(kernel).map(([name, n]) => `${name} ${TIMES}${count(n)}`).join(", ");

function meters(list, format) {
  const most = largest(list.map(([, value]) => value ?? 0));
  return pairs(list.map(([name, value, more, tone]) => [name, [value != null && [meter(value / most, tone), format(value)], more]]));
}

function argumentLine({ name, first, values, folded_by }) {
  const took = values > 32 ? "keeps changing" : values > 1 ? `${count(values)} values` : !values ? "not read" : first.startsWith("<") ? "always the same" : ["always ", code(first)];
  return [code(name), [took, folded_by && soft(" (folded)")]];
}

function kernelDetail(kernel) {
  const counts = [["Launches", kernel.launches], ["Compiles", kernel.compiles], ["Memory hits", kernel.memory_hits], ["Disk hits", kernel.disk_hits], ["Fallbacks", kernel.fallbacks]];
  return [
    panel("Kernel", h("p", {}, code(kernel.name)), pairs([["Folded on", kernel.folds.join(", ") || NONE], ["Targets", kernel.targets.join(", ") || NONE], ...counts.map(([name, n]) => [name, count(n)])]),
      h("button", { onclick: () => filterBy(kernel.name) }, "Show only this kernel")),
    kernel.arguments.length > 0 && panel("Arguments, in its first launches", pairs(kernel.arguments.map(argumentLine))),
    causesOf(kernel).length > 0 && panel("Compiles, by what had changed", meters(causesOf(kernel).slice(0, 12), count)),
    kernel.fallback_reasons.length > 0 && panel("Generic launches, by reason", meters(kernel.fallback_reasons.map(([why, n]) => [whyGeneric(why), n]), count)),
  ];
}

function specializationDetail(row) {
  const change = ({ kind, name, before, after }) =>
    [name || kind, DIGESTS.includes(kind) ? "changed" : code(`${before || "none"}${ARROW}${after || "none"}`)];
  const showDiff = () => (diffs.show(diffs.of(row)), byId("diffs").scrollIntoView());
  const each = row.generic_seconds - row.seconds;
  return [
    panel("Folded", pairs([
      ...Object.entries(row.constants).map(([name, value]) => [code(name), code(value)]),
      ["Block", shapeOf(row.block)], ["Grid", shapeOf(row.grid)], ["Candidate", row.candidate], ["Target", row.target], ["Key", code(row.key.slice(0, 12))],
    ]), row.candidate !== "generic" && (diffs.of(row) ? h("button", { onclick: showDiff }, "Show the diff") : row.key && diffCommand(row))),
    panel("Why it was compiled", h("p", {}, row.cause ? sentence(row.cause) : (row.origins.compiled ? "The file does not say." : "An earlier run compiled it.")), pairs(row.changes.map(change))),
    panel("Time", pairs([
      ["Launches", count(row.launches)], ["One launch", time(row.seconds)], ["Generic launch", time(row.generic_seconds)], ["One compile", time(row.compile_seconds)],
      ["Repaid after", row.gain != null && each > 0 ? counted(Math.ceil(row.compile_seconds / each), "launch", "launches") : NONE],
    ]), meters(Object.entries(row.stages), time)),
    panel("Code", pairs([
      ["Registers", count(row.registers)], ["Occupancy", percent(row.occupancy ?? NaN)], ["Spills", bytes(row.spill_bytes)],
      ["Stack", bytes(row.stack_bytes)], ["Shared memory", bytes(row.shared_bytes)], ["Calls left", count(row.calls)],
      ["Optimized IR", bytes(row.ir_bytes)], ["PTX", bytes(row.ptx_bytes)], ["Machine code", bytes(row.binary_bytes)],
    ])),
  ];
}

function choiceDetail(choice) {
  const seconds = new Map(Object.entries(choice.seconds)), outcomes = new Map(Object.entries(choice.outcomes));
  const line = (name) => [name, seconds.get(name), soft(" ", outcomes.get(name)), name === choice.winner ? "good" : "soft"];
  return [
    panel("One launch of each candidate", meters([...new Set([...seconds.keys(), ...outcomes.keys()])].map(line), time)),
    panel("Why", h("p", {}, sentence(choice.reason)), code(choice.constants)),
  ];
}

const HELP = {
  cost: "The time that this run's workers spent compiling",
  gain: "Launches times the difference from the generic kernel, as measured",
  speedup: "The generic kernel's time over the specialization's",
};
const hasFigure = (name) => run.specializations.some((row) => row[name] != null);
const winnerOf = (choice) => Object.entries(choice.seconds).find(([name]) => name === choice.winner)?.[1];

const kernels = new List([
  textColumn("Kernel", (k) => k.name),
  minor(textColumn("Folded on", (k) => k.folds.join(", "))),
  minor(numberColumn("Launches", (k) => k.launches, count)),
  minor(numberColumn("Fell back", (k) => (k.launches ? k.fallbacks / k.launches : null), (share) => percent(share ?? NaN), "Launches of generic code in place of a specialization")),
  minor(numberColumn("Compiles", (k) => k.compiles, count)),
  numberColumn("Cost", (k) => k.compile_seconds, time, HELP.cost),
  numberColumn("Speed-up", (k) => k.speedup, ratio, HELP.speedup),
  minor(numberColumn("Gain", (k) => k.gain, time, HELP.gain)),
  numberColumn("Net", (k) => netOf(k.gain, k.compile_seconds), signed),
  minor(textColumn("Compiled again for", changesOf)),
], kernelDetail);

const specializations = new List([
  textColumn("Kernel", nameOf),
  textColumn("Constants", constantsOf),
  minor(textColumn("Candidate", (row) => row.candidate)),
  new Set(run.specializations.map((row) => row.target)).size > 1 && minor(textColumn("Target", (row) => row.target)),
  minor(textColumn("Origin", originOf, (row) => h("span", { class: "clip" }, originOf(row)))),
  minor(numberColumn("Launches", (row) => row.launches, count)),
  hasFigure("registers") && minor(numberColumn("Registers", (row) => row.registers, count)),
  hasFigure("occupancy") && minor(numberColumn("Occupancy", (row) => row.occupancy, (share) => percent(share ?? NaN))),
  minor(numberColumn("Launch", (row) => row.seconds, time, "The time of one launch")),
  numberColumn("Speed-up", speedupOf, ratio, HELP.speedup),
  minor(numberColumn("Cost", (row) => row.cost, time, HELP.cost)),
  minor(numberColumn("Net", (row) => netOf(row.launches ? row.gain : 0, row.cost), signed)),
].filter(Boolean), specializationDetail);

const choices = new List([
  textColumn("Kernel", nameOf),
  minor(textColumn("Constants", (choice) => choice.constants)),
  textColumn("Winner", (choice) => choice.winner + (choice.settled ? "" : " (so far)")),
  run.processes.length > 1 && minor(numberColumn("Processes", (choice) => choice.processes, count)),
  minor(numberColumn("Launch", winnerOf, time, "The time of one launch")),
  numberColumn("Speed-up", (choice) => (winnerOf(choice) && choice.seconds.generic / winnerOf(choice)) || null, ratio, HELP.speedup),
  minor(textColumn("Why", (choice) => choice.reason, (choice) => h("span", { class: "sentence" }, sentence(shortened(choice.reason, 160))))),
].filter(Boolean), choiceDetail);

const loopsOf = (merge) => merge.loops.join(", ");
const merges = new List([
  textColumn("Loops", loopsOf),
  textColumn("Ran", (merge) => merge.how),
  minor(numberColumn("Runs", (merge) => merge.runs, count)),
  minor(numberColumn("Separate", (merge) => merge.separate_runs, count, "The runs in which each loop had its own launch")),
  minor(numberColumn("Speed-up", (merge) => (merge.seconds && merge.separate_seconds / merge.seconds) || null, ratio, "The time of separate launches over that of the merged one")),
  textColumn("What prevented more", (merge) => merge.limit, (merge) => h("span", { class: "sentence" }, sentence(shortened(merge.limit, 300)))),
]);

const processes = new List([
  textColumn("Process", labelOf),
  minor(textColumn("Host", (p) => p.host)),
  minor(textColumn("Runtime", (p) => p.runtimes.join(", "))),
  numberColumn("Ran for", (p) => p.seconds, time),
  numberColumn("Launches", (p) => p.launches, count),
  numberColumn("Fallbacks", (p) => p.fallbacks, count),
  numberColumn("Compiles", (p) => p.compiles, count),
  minor(numberColumn("Disk hits", (p) => p.disk_hits, count)),
  numberColumn("Cost", (p) => p.compile_seconds, time, HELP.cost),
]);

const advice = h("div", {}), gains = h("div", {}), timeline = new Timeline(), diffs = new Diffs();
const filter = h("input", { type: "search", placeholder: "Filter by kernel or constant", "aria-label": "Filter", oninput: () => filterBy(filter.value) });
const byWeight = (kernel) => Math.abs(kernel.gain) + kernel.compile_seconds;
let matching = [];

function drawCharts() {
  refill(gains, gainChart(matching, Math.max(240, gains.clientWidth), (row) => specializations.reveal(row)));
  if (allEvents.length) timeline.paint();
}

// A kernel's whole name picks that kernel alone.
function filterBy(text) {
  filter.value = text;
  const wanted = text.trim().toLowerCase(), isName = run.kernels.some((kernel) => kernel.name === text);
  const fits = (name, more) => (isName ? name === text : `${name} ${more}`.toLowerCase().includes(wanted));
  matching = run.specializations.filter((row) => fits(nameOf(row), constantsOf(row)));
  const named = new Set(matching.map(nameOf));
  kernels.show(run.kernels.filter((k) => named.has(k.name) || fits(k.name, "")).sort((a, b) => byWeight(b) - byWeight(a)));
  const advised = run.advice.filter((each) => named.has(nameOf(each)) || fits(nameOf(each), ""));
  refill(advice, advised.length ? advised.map(adviceCard) : note("Nothing matches the filter."));
  specializations.show(matching);
  choices.show(run.choices.filter((choice) => fits(nameOf(choice), choice.constants)));
  merges.show(run.merges.filter((merge) => (isName && merge.loops.includes(text)) || fits(merge.loops.join("+"), merge.limit)));
  if (allEvents.length) timeline.show(allEvents.filter((event) => fits(event.kernel, event.text)));
  drawCharts();
}

function heading() {
  const distinct = (values) => [...new Set(values.filter(Boolean))];
  const programs = distinct(run.processes.map((p) => p.program.split("/").pop())).filter((name) => !/^python[\d.]*$/.test(name)), hosts = distinct(run.processes.map((p) => p.host));
  const name = shortened(programs.join(", "), 80), date = new Date(1000 * run.started), seconds = largest(run.processes.map((p) => p.seconds));
  if (name) document.title = `${name}: proteus-py report`;
  const facts = [
    counted(run.processes.length, "process", "processes") + (hosts.length > 1 ? ` on ${count(hosts.length)} hosts` : hosts.length ? ` on ${hosts[0]}` : ""),
    distinct(run.kernels.flatMap((kernel) => kernel.targets)).join(", "),
    seconds && `ran for ${time(seconds)}`,
    run.started && date.getTime() && `${date.toISOString().slice(0, 16).replace("T", " ")} UTC`,
    `proteus-py ${distinct(run.processes.flatMap((p) => p.releases)).join(", ")}`,
  ];
  return [h("h1", {}, name ? `What the JIT did for ${name}` : "What the JIT did"), note(joined(facts.filter(Boolean).map((fact) => h("span", { class: "whole" }, fact)), DOT))];
}

const adviceCard = (each) =>
  h("div", { class: "advice" }, h("h3", {}, code(shortened(nameOf(each), 200))),
    each.paragraphs.map((sentences) => h("p", {}, prose(sentences.join(" ")))));

const sections = [
  ["advice", run.advice.length, advice],
  ["kernels", run.kernels.length, kernels.element],
  ["gains", run.specializations.length, gains],
  ["timeline", allEvents.length, timeline.element],
  ["specializations", run.specializations.length, specializations.element],
  ["choices", run.choices.length, choices.element],
  ["merges", run.merges.length, merges.element],
  ["diffs", run.diffs.length, diffs.element],
  ["processes", run.processes.length > 1, processes.element],
];
for (const [id, isShown, element] of sections) {
  byId(id).hidden = !isShown;
  byId(id).append(element);
  if (isShown) byId("contents").append(h("a", { href: `#${id}` }, byId(id).firstChild.textContent));
}
if (run.kernels.length) byId("contents").append(filter);
refill(byId("title"), heading());
refill(byId("summary"), summary());
processes.show([...run.processes].sort((a, b) => a.rank - b.rank));
diffs.show();
filterBy("");
addEventListener("resize", drawCharts);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
