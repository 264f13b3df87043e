// The Findings view: each cause of failure once, with the first that a user would meet at the top.

function findingRow(finding) {
  const list = (title, items) => [
    element("dt", {}, title),
    element("dd", {}, ...items.map((item) => element("p", {}, item))),
  ];
  const opened = () => element(
    "dl",
    {},
    ...list("Tests", finding.tests),
    ...list("Hardware", finding.hardware),
    element("dt", {}, "Smallest failure"),
    element("dd", {}, listing("message", finding.message), listing("reproducer", finding.reproducer)),
  );
  const cells = [
    labelled("status", finding.isNew ? badge("failed", "new") : badge("xfailed", "known")),
    labelled("memory", size(finding.nbytes, Math.ceil)),
    labelled("tests", count(finding.tests.length)),
  ];
  return openingRow(finding.id, [finding.reason], cells, opened);
}

function showFindings({ q, status }) {
  if (!data.findings.length) return;
  const text = ({ id, reason, message, tests, hardware }) => [id, reason, message, ...tests, ...hardware].join("\n");
  const matches = data.findings.filter((finding) =>
    (!status || status === (finding.isNew ? "new" : "known"))
    && hasWords(q, () => finding.text ??= text(finding).toLowerCase()));
  showCount(find("#findings"), matches.length, counted(data.findings.length, "finding"), [status, q && `“${q}”`]);
  fill(find("#findings"), matches, 200, (finding) => [findingRow(finding)]);
}
