// The summary: four figures, and what in the run is worth a look.

const FALLBACKS = new Map(run.reasons);
const FINDINGS_OF_A_KIND = 2, LEAST_SPEEDUP = 1.02; // a smaller one may be noise

const whyGeneric = (reason) => FALLBACKS.get(reason) ?? reason;
const mentioned = (name) => code(shortened(name, 60));
const worst = (rows, weight) => rows.filter((row) => !row.is_ours && weight(row) > 0).sort((a, b) => weight(b) - weight(a)).slice(0, FINDINGS_OF_A_KIND);

function tiles() {
  const sums = run.totals, net = netOf(sums.gain, sums.compile_seconds), many = run.processes.length > 1;
  const tile = (title, figure, text) => h("div", { class: "tile" }, h("h3", {}, title), h("b", {}, figure), h("p", {}, text));
  const folding = run.kernels.filter((kernel) => kernel.specializations).length;
  const launches = `${counted(sums.launches, "launch", "launches")}, of which ${percent(sums.fallbacks / sums.launches || 0)} fell back to generic code`;
  const timed = run.kernels.filter((kernel) => kernel.gain != null).length;
  return h("div", { class: "tiles" },
    run.specializations.length
      ? tile("Specializations", count(sums.specializations), `of ${counted(folding, "kernel")}; ${launches}`)
      : tile("Kernels", count(run.kernels.length), launches),
    tile("Cost", time(sums.compile_seconds), `in ${counted(sums.compiles, "compile")}${sums.disk_hits ? `; ${count(sums.disk_hits)} came from the cache` : ""}`),
    tile("Gain", time(sums.gain), timed ? `less kernel time than generic code, in ${counted(timed, "measured kernel")}` : "nothing was timed against generic code"),
    tile("Net", signed(net), `gain less cost${many ? `, summed over ${count(run.processes.length)} processes` : ""}`));
}

function* troubles() {
  for (const problem of run.problems.slice(0, 3)) yield ["Left out", "bad", prose(problem)];
  if (run.problems.length > 3) yield ["Left out", "bad", `${counted(run.problems.length - 3, "more file")} could not be read.`];
  for (const [kind, title, tone] of [["failure", "Failed", "bad"], ["unfolded", "Not folded", ""]]) {
    const events = new Map(allEvents.filter((event) => event.kind === kind).map((event) => [event.kernel, event]));
    for (const event of [...events.values()].slice(0, FINDINGS_OF_A_KIND)) yield [title, tone, mentioned(event.kernel), ": ", prose(event.text)];
  }
}

const adviceOf = (kernel) => run.advice.find((each) => run.kernels[each.kernel] === kernel);
const toAdvice = () => h("a", { href: "#advice" }, "See what to write.");

function* suggestions() {
  for (const each of run.advice.filter((own) => own.gain).slice(0, 2 * FINDINGS_OF_A_KIND)) {
    yield ["Could be faster", "good", prose(each.gain), " ", toAdvice()];
  }
}

function* gainsAndLosses() {
  for (const k of worst(run.kernels, (k) => k.gain - k.compile_seconds)) {
    yield ["Gained", "good", mentioned(k.name), ` ran ${ratio(k.speedup)} as fast`,
      k.folds.length > 0 && [" with ", joined(k.folds.slice(0, 5).map(mentioned)), " folded"],
      `, which saved ${time(k.gain)} for ${time(k.compile_seconds)} of compiling.`];
  }
  for (const k of worst(run.kernels, (k) => (k.gain == null ? 0 : k.compile_seconds - k.gain))) {
    yield ["Not repaid", "bad", mentioned(k.name), ` took ${time(k.compile_seconds)} to compile and `,
      k.gain > 0 && k.speedup > LEAST_SPEEDUP ? `saved ${time(k.gain)}. A run ${threeDigits.format(k.compile_seconds / k.gain)} times as long, or a warm cache, would repay that.`
        : adviceOf(k)?.gain ? "was no faster, because the arguments that matter are not folded." : "was no faster."];
  }
}

function* causes() {
  for (const k of worst(run.kernels, (k) => k.changed[0]?.[1])) {
    const why = k.changed.slice(0, 3).map(([name, n]) => [mentioned(name), ` (${counted(n, "time")})`]);
    yield ["Compiled again", "", mentioned(k.name), ` compiled ${counted(k.compiles, "time")}, in ${time(k.compile_seconds)}. What changed: `, joined(why), ".",
      k.rivals > 0 && ` ${count(k.rivals)} of the compiles built other candidates for the same values.`];
  }
  const repeats = total(run.specializations.map((row) => Math.max(0, (row.origins.compiled ?? 0) - 1)));
  if (repeats) {
    yield ["Compiled again", "", `${counted(repeats, "compile")} repeated another process's. A shared cache folder or `, code("pj.share_compiles"), " would have each done only once."];
  }
  const idle = run.specializations.filter((row) => row.cost && !row.launches);
  if (idle.length) yield ["Never ran", "", `${counted(idle.length, "specialization")} took ${time(total(idle.map((row) => row.cost)))} to compile and had no launch.`];
  for (const k of worst(run.kernels, (k) => (k.fallbacks > k.launches / 2 ? k.fallbacks : 0))) {
    yield ["Not specialized", "", mentioned(k.name), ` ran generic code in ${count(k.fallbacks)} of ${counted(k.launches, "launch", "launches")}`,
      k.fallback_reasons.length > 0 && `, mostly because ${whyGeneric(k.fallback_reasons[0][0])}`, "."];
  }
  for (const row of worst(run.specializations, (row) => row.launches && row.spill_bytes)) {
    yield ["Short of registers", "", mentioned(nameOf(row)), " ", mentioned(constantsOf(row)), ` uses ${count(row.registers)} registers, and spills ${bytes(row.spill_bytes)} to memory.`];
  }
  const open = run.choices.filter((choice) => !choice.settled).length;
  if (open) yield ["Still timing", "", `The run ended before ${counted(open, "choice")} of code had been made. `, code("proteus-py tune"), " makes them ahead of time."];
}

function* limits() {
  const cut = Object.entries(run.dropped).filter(([, n]) => n).map(([name, n]) => `${count(n)} ${name}`);
  if (cut.length) yield ["Not listed", "soft", `${cut.join(" and ")} are beyond what a stats file or this page keeps. The counts of launches and compiles include them.`];
  if (!run.kernels.length) yield ["Empty", "soft", "No kernel was launched or compiled."];
  else if (!run.specializations.length && !run.events.length) yield ["Counts only", "soft", "These files have no specializations or events; an older release may have written them."];
}

function summary() {
  const found = [...troubles(), ...suggestions(), ...gainsAndLosses(), ...causes(), ...limits()];
  const item = ([title, tone, ...text], i) => h("li", {}, h("b", { class: tone }, title !== found[i - 1]?.[0] && title), h("span", {}, text));
  return [tiles(), found.length > 0 && h("div", { class: "findings" }, h("ul", {}, found.map(item)))];
}
