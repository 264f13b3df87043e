// What a test's row opens to: its result on each machine, with messages, trials and reproducers.

function describe(cell) {
  return [
    cell.reason ? `${cell.outcome}: ${cell.reason}` : cell.outcome,
    cell.fault && `fault: ${cell.fault}`,
    cell.need && `needs ${cell.need === "all" ? "the whole card" : size(cell.need, Math.ceil)}`,
    cell.peak && `peak ${size(cell.peak, Math.ceil)}`,
    cell.left && `left ${size(cell.left)} allocated`,
    cell.wait && `waited ${duration(cell.wait)}`,
  ].filter(Boolean).join(" · ");
}

// Copies through the selection, as a page that is served over plain HTTP has no clipboard API.
function copy(block) {
  const putText = (event) => {
    event.clipboardData.setData("text/plain", block.textContent);
    event.preventDefault();
  };
  getSelection().selectAllChildren(block);
  addEventListener("copy", putText);
  const copied = document.execCommand("copy");
  removeEventListener("copy", putText);
  if (copied) getSelection().removeAllRanges();
  return copied;
}

// Returns a block of text with a button that copies it, or "" if there is no text.
function listing(noun, text) {
  if (!text) return "";
  const block = element("pre", { tabIndex: 0 }, text);
  const button = element("button", { ariaLive: "polite" }, `Copy ${noun}`);
  button.onclick = () => {
    button.textContent = copy(block) ? "Copied" : "Selected: now copy it";
  };
  button.onblur = () => {
    button.textContent = `Copy ${noun}`;
  };
  return element("div", { className: `listing ${noun}` }, button, block);
}

function trialItem(trial) {
  const text = [
    `${trial.probe}: ${trial.what}`,
    trial.elements && counted(trial.elements, "element"),
    trial.evaluated && "evaluated, not launched",
    !trial.message && trial.reason,
  ].filter(Boolean).join(" · ");
  const body = element(
    "div",
    {},
    element("span", {}, text),
    listing("message", trial.message),
    listing("reproducer", trial.reproducer),
  );
  return element("li", {}, badge(trial.verdict), body);
}

// Returns a list of trials for each check, under its op's name. Failures come first.
function trialLists(trials) {
  const order = ["failed", "not checked", "refused", "passed"];
  return [...new Set(trials.map((trial) => trial.check))].flatMap((check) => {
    const own = trials.filter((trial) => trial.check === check);
    own.sort((a, b) => order.indexOf(a.verdict) - order.indexOf(b.verdict));
    const title = own[0].op ? element("h3", {}, `Check ${check + 1}: ${own[0].op}`) : "";
    return [title, element("ul", { className: "trials" }, ...own.map(trialItem))];
  });
}

// Returns a row's results. If `check` is a number, other checks' trials are left out.
function details(row, check) {
  const entries = results(row).flatMap(([source, cell]) => {
    const trials = cell.trials.filter((trial) => check === undefined || trial.check === check);
    let message = listing("message", cell.message);
    if (message && trials.some((trial) => trial.message)) {
      message = folded("The test's whole failure", () => [listing("message", cell.message)]);
    }
    return [
      element("dt", {}, data.columns[source.column], small(`${source.host}, in ${source.record}`)),
      element("dd", {}, element("p", {}, describe(cell)), message, ...trialLists(trials)),
    ];
  });
  return element("dl", {}, ...entries);
}

const testRow = (row, notes, otherCells, check) => openingRow(row.id, notes, otherCells, () => details(row, check));

// Returns a table row that opens to what `build` returns. Its title is a button, so the browser
// handles every key.
function openingRow(title, notes, otherCells, build) {
  const button = element("button", { ariaExpanded: "false" }, element("code", {}, title));
  const name = element("th", { scope: "row" }, button, ...notes.map(small));
  const line = element("tr", { className: "item test" }, name, ...otherCells);
  line.onclick = (event) => {
    if (event.detail && !getSelection().isCollapsed) return; // The mouse was selecting text.
    const open = button.ariaExpanded === "false";
    button.ariaExpanded = String(open);
    if (!open) line.nextSibling.remove();
    else line.after(wideRow("details", "td", otherCells.length + 1, build()));
  };
  return line;
}
