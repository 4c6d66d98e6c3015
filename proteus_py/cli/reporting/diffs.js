// Each stage's text, generic beside specialized.

const STAGE_NAMES = { unoptimized: "IR", ir: "Optimized IR", ptx: "PTX", sass: "SASS", assembly: "Assembly" };
const CONTEXT = 3, MOST_CHIPS = 12;

const diffCommand = (row) => code(`proteus-py inspect ${row.key.slice(0, 12)} --diff`);

function diffLine([before, after, changed]) {
  const side = (text, kind) => h("span", { class: changed && text != null ? kind : null }, text);
  return h("div", { class: changed ? null : "alike" }, side(before, "removed"), side(after, "added"));
}

// A long run of lines that are alike folds into a button.
function diffLines(lines) {
  const elements = [];
  for (let start = 0, end; start < lines.length; start = end) {
    for (end = start; end < lines.length && lines[end][2] === lines[start][2]; ) end++;
    const from = start ? start + CONTEXT : 0, to = end < lines.length ? end - CONTEXT : end;
    if (lines[start][2] || to - from < 3) {
      elements.push(lines.slice(start, end).map(diffLine));
      continue;
    }
    const onclick = (event) => event.target.replaceWith(...lines.slice(from, to).map(diffLine));
    const fold = h("button", { onclick }, `${count(to - from)} lines alike`);
    elements.push(lines.slice(start, from).map(diffLine), fold, lines.slice(to, end).map(diffLine));
  }
  return elements;
}

function stageDiff({ problem, lines, more, operations }, row) {
  if (problem) return note(problem);
  const change = (name, before, after) => h("span", { class: "chip" }, name, " ", count(before), ARROW,
    h("b", { class: after < before ? "good" : after > before ? "bad" : null }, count(after)));
  const [before, after] = [1, 2].map((side) => total(operations.map((each) => each[side])));
  return [
    h("div", { class: "bar" }, change("all instructions", before, after),
      operations.filter(([, a, b]) => a !== b).slice(0, MOST_CHIPS).map(([name, a, b]) => change(code(name), a, b))),
    h("div", { class: "diff", tabindex: 0 },
      h("div", { class: "heads" }, h("span", {}, "generic"), h("span", {}, shortened(constantsOf(row), 70) || "specialized")),
      diffLines(lines)),
    more > 0 && note(`${count(more)} more lines are left out; `, diffCommand(row), " prints them all."),
  ];
}

class Diffs {
  constructor() {
    this.element = h("div", {});
    this.all = run.diffs.filter((diff) => diff.stages.length);
  }

  of(row) {
    return this.all.find((diff) => run.specializations[diff.row] === row);
  }

  show(diff = this.all[0], wanted = null) {
    const missing = run.diffs.filter((each) => each.problem);
    const apology = missing.length > 0 && note(`${counted(missing.length, "diff")} could not be made: ${missing[0].problem}.`);
    if (!diff) return refill(this.element, apology || note("No specialization was compared."));
    const row = run.specializations[diff.row], byName = new Map(diff.stages.map((each) => [STAGE_NAMES[each.stage], each]));
    const name = [wanted, "PTX", "Optimized IR"].find((each) => byName.has(each));
    const option = (each) => {
      const own = run.specializations[each.row], text = `${nameOf(own)}${constantsOf(own) && `: ${constantsOf(own)}`} (${own.candidate}, ${own.target})`;
      return h("option", { selected: each === diff ? "" : null }, shortened(text, 100));
    };
    const onchange = (event) => this.show(this.all[event.target.selectedIndex], name);
    refill(this.element,
      note("Lines that differ only in the values, registers or labels that they name count as alike."),
      h("div", { class: "bar" },
        h("select", { "aria-label": "Specialization", onchange }, this.all.map(option)),
        toggles([...byName.keys()], name, (chosen) => this.show(diff, chosen))),
      stageDiff(byName.get(name), row), apology);
  }
}
