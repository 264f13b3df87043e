// The Tests view: the matrix of tests by hardware, and its filters.

function inGroup(row, group) {
  if (group === "never") return row.never;
  if (group === "failing") return ["everywhere", "one", "failed"].includes(row.group);
  return !group || row.group === group;
}

function showTests({ q, outcome, on, group }) {
  const column = data.columns.indexOf(on);
  const fits = ([source, cell]) => (!on || source.column === column) && (!outcome || cell.outcome === outcome);
  const matches = rows.filter((row) =>
    inGroup(row, group)
    && (!(on || outcome) || results(row).some(fits))
    && hasWords(q, () => row.text ??= searchable(row)));
  const group2title = new Map([...Object.entries(data.groups), ["failing", "Failed"]]);
  showCount(find("#tests"), matches.length, counted(rows.length, "test"), [
    group && (group2title.get(group) ?? group),
    outcome,
    on && (column < 0 ? `on ${on}, which no record in this report is from` : `on ${on}`),
    q && `“${q}”`,
  ]);
  fill(find("#tests"), matches, 200, (row, previous) => {
    const line = testRow(row, [row.why], data.columns.map((_, number) => matrixCell(row, number)));
    if (row.group === previous?.group) return [line];
    const title = element("span", {}, data.groups[row.group]);
    return [wideRow("heading", "th", data.columns.length + 1, title), line];
  });
}

// Returns the table cell with a row's worst result on one kind of hardware.
function matrixCell(row, column) {
  const here = results(row).filter(([source]) => source.column === column).map(([, cell]) => cell);
  if (!here.length) return element("td", { className: "none", title: "in no run on this hardware" }, "–");
  const worst = here.reduce((a, b) => (b.rank > a.rank ? b : a));
  const alike = here.filter((cell) => cell.outcome === worst.outcome).length;
  const note = alike < here.length ? `${alike} of ${here.length} runs` : worst.skip !== "other" && worst.skip;
  const node = labelled(data.columns[column], badge(worst.outcome), small(note || ""));
  return Object.assign(node, { title: describe(worst) });
}
