// The Checks view: how far each call of gpu_check has taken its op, and its filters.

const VERDICTS = ["passed", "failed", "refused", "not checked"];
const REACH2TONE = { yes: "passed", failed: "failed" };

function checkRow(op) {
  const counts = VERDICTS.map((verdict) => {
    if (!op.counts[verdict]) return element("td", { className: "none" }, "–");
    return labelled(verdict, badge(verdict, count(op.counts[verdict])));
  });
  const answer = labelled("past 2^31", badge(REACH2TONE[op.reach] ?? "not run", op.reach));
  const notes = [op.name ? `${op.name}: ${op.summary}` : op.summary, ...op.reasons.slice(0, 2)];
  if (op.reasons.length > 2) notes.push(`Open it for ${counted(op.reasons.length - 2, "more reason")}.`);
  return testRow(rows[op.row], notes, [answer, ...counts], op.check);
}

function showChecks({ q, past, verdict }) {
  if (!data.checked.length) return;
  const matches = data.checked.filter((op) =>
    (!past || (past === "short" ? op.reach !== "yes" : op.reach === past))
    && (!verdict || op.counts[verdict] > 0)
    && hasWords(q, () => op.text ??= searchable(rows[op.row], op.check)));
  showCount(find("#checks"), matches.length, counted(data.checked.length, "check"), [
    past && `past 2^31: ${past === "short" ? "anything but yes" : past}`,
    verdict && `a trial ${verdict}`,
    q && `“${q}”`,
  ]);
  fill(find("#checks"), matches, 200, (op) => [checkRow(op)]);
}
