// The data, how numbers read, and the elements that every section is made of.

const run = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const NONE = "\u2013", TIMES = "\u00d7", ARROW = " \u2192 ", DOT = " \u00b7 ", MINUS = "\u2212";
const PAGE_ROWS = 15;

// A child that is a string becomes a text node. Nothing on the page is parsed as markup.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}
const h = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const refill = (element, ...children) => (element.replaceChildren(), filled(element, {}, children));
const code = (text) => h("code", {}, text);
const prose = (text) => text.split(/`([^`]*)`/).map((part, i) => (i % 2 ? code(part) : part));
const soft = (...children) => h("span", { class: "soft" }, children);
const note = (...children) => h("p", { class: "soft" }, children);
const clipped = (text) => h("code", { class: "clip", title: text }, text || NONE);
const joined = (items, between = ", ") => items.flatMap((item, i) => (i ? [between, item] : [item]));
const shortened = (text, most) => (text.length > most ? text.slice(0, most - 1) + "\u2026" : text);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const total = (values) => values.reduce((a, b) => a + b, 0);

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const count = (n) => (n == null ? NONE : whole.format(n));
const counted = (n, noun, nouns = noun + "s") => `${count(n)} ${n === 1 ? noun : nouns}`;
const ratio = (n) => (n == null ? NONE : n.toFixed(2) + TIMES);
const bytes = (n) => (n == null ? NONE : n < 1e4 ? `${count(n)} B` : `${count(n / 1024)} KiB`);

function percent(share) {
  if (!Number.isFinite(share)) return NONE;
  if (share > 0 && share < 0.01) return "<1%";
  return share < 1 && share > 0.99 ? ">99%" : `${Math.round(100 * share)}%`;
}

function time(seconds) {
  if (seconds == null) return NONE;
  const size = Number(Math.abs(seconds).toPrecision(3));
  const units = [[1, "s"], [1e-3, "ms"], [1e-6, "\u00b5s"]];
  const [unit, name] = size ? units.find(([least]) => size >= least) ?? [1e-9, "ns"] : units[0];
  return `${seconds < 0 ? MINUS : ""}${threeDigits.format(size / unit)}\u00a0${name}`;
}

const signed = (seconds) =>
  seconds ? h("span", { class: seconds > 0 ? "good" : "bad" }, seconds > 0 && "+", time(seconds)) : time(seconds);

const pairs = (list) =>
  h("dl", {}, list.filter(([, value]) => value !== NONE).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
const panel = (title, ...children) => h("div", {}, h("h3", {}, title), children);
const meter = (share, kind = "") =>
  h("span", { class: `meter ${kind}`, style: { width: `${Math.max(1, 90 * (share || 0))}px` } });

function toggles(names, chosen, choose) {
  return names.map((name) => h("button", { "aria-pressed": name === chosen, onclick: () => choose(name) }, name));
}

function showTip(event, ...lines) {
  const tip = refill(byId("tip"), lines.map((line) => line && h("div", {}, line)));
  tip.hidden = false;
  tip.style.left = "0";
  const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 6);
  const fits = event.clientY + 16 + tip.offsetHeight < innerHeight;
  tip.style.left = `${left}px`;
  tip.style.top = `${fits ? event.clientY + 16 : event.clientY - tip.offsetHeight - 10}px`;
}
const hideTip = () => (byId("tip").hidden = true);

const textColumn = (title, value, show = (row) => clipped(value(row))) => ({ title, value, show });
const minor = (column) => column && { ...column, isMinor: true }; // a narrow screen does without it
const classOf = (column) => `${column.isNumber ? "number" : ""} ${column.isMinor ? "minor" : ""}`;
const numberColumn = (title, value, format, help) =>
  ({ title, value, help, isNumber: true, show: (row) => format(value(row)) });

// A table that sorts, and holds one page of its rows at a time. A row opens to show `detail(row)`.
class List {
  constructor(columns, detail) {
    Object.assign(this, { columns, detail, element: h("div", {}), opened: new Set(), sign: 1 });
  }

  show(rows) {
    const value = this.sortedBy?.value, collator = new Intl.Collator("en", { numeric: true });
    const order = (a, b) =>
      a == null || b == null
        ? (a == null) - (b == null)
        : this.sign * (this.sortedBy.isNumber ? a - b : collator.compare(a, b));
    this.rows = value ? [...rows].sort((a, b) => order(value(a), value(b))) : rows;
    this.turnTo(0);
  }

  reveal(row) {
    this.opened.add(row);
    this.turnTo(Math.floor(this.rows.indexOf(row) / PAGE_ROWS));
    this.element.querySelectorAll("tr[tabindex]")[this.rows.indexOf(row) % PAGE_ROWS].focus();
  }

  head(column, index) {
    const isSorted = column === this.sortedBy, sorted = this.sign > 0 ? "ascending" : "descending";
    const onclick = () => {
      this.sign = isSorted ? -this.sign : column.isNumber ? -1 : 1;
      this.sortedBy = column;
      this.show(this.rows);
      this.element.querySelectorAll("th button")[index].focus();
    };
    const attributes = { class: classOf(column), "aria-sort": isSorted ? sorted : null };
    return h("th", attributes, h("button", { onclick, title: column.help }, column.title));
  }

  line(row) {
    const line = h("tr", {}, this.columns.map((c) => h("td", { class: classOf(c) }, c.show(row))));
    if (!this.detail) return line;
    const cell = h("td", { colspan: this.columns.length }), detail = h("tr", { class: "detail" }, cell);
    const update = () => {
      detail.hidden = !this.opened.has(row);
      line.setAttribute("aria-expanded", !detail.hidden);
      refill(cell, !detail.hidden && h("div", { class: "panels" }, this.detail(row)));
    };
    const onclick = () => (this.opened.delete(row) || this.opened.add(row), update());
    update();
    return [filled(line, { tabindex: 0, onclick, onkeydown: (e) => e.key === "Enter" && onclick() }, []), detail];
  }

  turnTo(page) {
    const first = page * PAGE_ROWS, shown = this.rows.slice(first, first + PAGE_ROWS);
    const turn = (name, to, isOff) => h("button", { disabled: isOff ? "" : null, onclick: () => this.turnTo(to) }, name);
    const table = h("table", { class: "list" },
      h("thead", {}, h("tr", {}, this.columns.map((column, index) => this.head(column, index)))),
      h("tbody", {}, shown.map((row) => this.line(row))));
    refill(this.element,
      shown.length ? h("div", { class: "scroll" }, table) : note("Nothing matches the filter."),
      this.rows.length > PAGE_ROWS && h("div", { class: "bar" },
        soft(`${count(first + 1)} to ${count(first + shown.length)} of ${count(this.rows.length)}`),
        turn("Previous", page - 1, !page), turn("Next", page + 1, first + PAGE_ROWS >= this.rows.length)));
  }
}

const nameOf = (row) => run.kernels[row.kernel].name;
const constantsOf = (row) => Object.entries(row.constants).map(([name, value]) => `${name}=${value}`).join(", ");
const speedupOf = (row) => (row.gain == null ? null : row.generic_seconds / row.seconds);
const netOf = (gain, cost) => (gain == null ? null : gain - cost);
const labelOf = (process) => (run.processes.length > 1 && hasRanks ? `rank ${process.rank}` : process.pid == null ? process.file : `pid ${process.pid}`);
const hasRanks = new Set(run.processes.map((p) => p.rank).filter((rank) => rank != null)).size === run.processes.length;
