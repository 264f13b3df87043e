// What the report page's views share: the data, formatting, and tables whose rows open.
//
// render.py joins the scripts into one. Text from a run record is inserted only as text, never as
// HTML.
"use strict";

const find = (selector, within = document) => within.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];

const data = JSON.parse(find("#data").textContent);
const sources = data.sources.map(([column, host, record]) => ({ column, host, record }));
const trialSets = data.trials.map((trials) => trials.map(
  ([check, op, probe, what, verdict, elements, evaluated, reason, message, reproducer]) => (
    { check, op, probe, what, verdict, elements, evaluated, reason, message, reproducer }
  ),
));
const cells = data.cells.map(([outcome, skip, reason, fault, need, peak, left, wait, rank, trials, message]) => (
  { outcome, skip, reason, fault, need, peak, left, wait, rank, trials: trialSets[trials], message }
));
const rows = data.rows.map(([id, group, never, why, pairs]) => ({ id, group, never, why, pairs }));

// Returns each result of a row as [source, cell], by column.
function results(row) {
  return row.results ??= Array.from({ length: row.pairs.length / 2 }, (_, n) => (
    [sources[row.pairs[2 * n]], cells[row.pairs[2 * n + 1]]]
  )).sort((a, b) => a[0].column - b[0].column);
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const small = (text) => element("small", {}, text);

function size(bytes, round = Math.floor) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${round((bytes * 100) / 1024 ** power) / 100} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function duration(seconds) {
  const [unit, name] = seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "min"] : [3600, "h"];
  return `${Number((seconds / unit).toPrecision(3))} ${name}`;
}

function badge(outcome, text = outcome) {
  const node = element("span", { className: "badge" }, text);
  node.dataset.outcome = outcome;
  return node;
}

// Returns a table cell. `label` stands in for its column's heading on a narrow screen.
function labelled(label, ...children) {
  const node = element("td", {}, ...children);
  node.dataset.label = label;
  return node;
}

// Returns a line that opens to show the nodes that `build` returns.
function folded(title, build) {
  const node = element("details", {}, element("summary", {}, title));
  node.addEventListener("toggle", () => node.append(...build()), { once: true });
  return node;
}

// Returns the text that a search looks in. If `check` is a number, other checks' trials are left out.
function searchable(row, check) {
  const texts = results(row).flatMap(([source, cell]) => [
    ...[source.host, source.record, cell.skip, cell.reason, cell.fault],
    ...(check === undefined || !cell.trials.length ? [cell.message] : []),
    ...cell.trials
      .filter((trial) => check === undefined || trial.check === check)
      .flatMap((trial) => [trial.op, trial.probe, trial.what, trial.reason, trial.message]),
  ]);
  return [row.id, ...new Set(texts)].join("\n").toLowerCase();
}

// Returns whether `getText()` has every word of the query. It is not called for an empty query.
function hasWords(query, getText) {
  return (query ?? "").toLowerCase().split(/\s+/).every((word) => !word || getText().includes(word));
}

// Says how many items match, and by which filters, as a link may set one that has no control in sight.
function showCount(section, matches, total, filters) {
  const inForce = filters.filter(Boolean).join(" · ");
  find(".count", section).textContent = `${count(matches)} of ${total}`;
  find(".in-force", section).hidden = !inForce;
  find(".in-force", section).classList.toggle("notice", !matches);
  find(".in-force span", section).textContent = `${matches ? "Showing" : "Nothing matches"}: ${inForce}`;
}

function wideRow(className, tag, colSpan, content) {
  return element("tr", { className }, element(tag, { colSpan }, content));
}

// Fills the table in `parent` with `step` items at a time. Laying out a whole suite takes seconds.
// `build(item, previous)` returns an item's table rows.
function fill(parent, items, step, build) {
  const [body, more] = [find("tbody", parent), find(".more", parent)];
  let shown = 0;
  const showMore = () => {
    const added = items.slice(shown, shown + step).flatMap((item, n) => build(item, items[shown + n - 1]));
    shown = Math.min(shown + step, items.length);
    body.append(...added);
    more.hidden = shown === items.length;
    more.textContent = `Show more (${count(items.length - shown)} left)`;
    return added;
  };
  body.replaceChildren();
  showMore();
  more.onclick = () => {
    const first = showMore().find((line) => line.matches(".item"));
    (find("button", first) ?? Object.assign(first, { tabIndex: -1 })).focus();
  };
}
