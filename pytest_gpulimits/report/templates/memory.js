// The Memory view: for each device, a chart of its claims and a list of its waits.

// Yields [start, end, spans] for each interval in which the same spans are active, oldest span
// first. `from` and `to` name the properties that hold a span's start and end.
function* intervals(spans, from, to) {
  const events = spans
    .filter((span) => span[from] < span[to])
    .flatMap((span) => [[span[from], span], [span[to], span]])
    .sort((a, b) => a[0] - b[0]);
  const open = new Set();
  for (const [index, [time, span]] of events.entries()) {
    if (!open.delete(span)) open.add(span);
    if (open.size && events[index + 1][0] > time) yield [time, events[index + 1][0], [...open]];
  }
}

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const most = (items, value) => items.reduce((best, item) => Math.max(best, value(item)), 0);

// A test has several spans if it reserved memory while it ran, as a check does.
const testOf = (span) => `${span.record}\n${span.id}`;

function showMemory() {
  if (find("#timelines").firstChild) return;
  data.timelines.forEach(showTimeline);
  if (!data.timelines.length) find("#timelines").append("No test claimed memory or waited for it.");
}

function showTimeline({ title, source, records, usable, spans: packed }) {
  const spans = packed.map(([row, record, claim, whole, wait, start, stop, failed], index) => ({
    ...{ id: rows[row].id, record: records[record], claim, whole, failed, index },
    ...{ waited: wait / 1000, asked: start - wait, start, stop },
  }));
  const holders = spans.filter((span) => span.claim && (span.stop > span.start || !span.waited));
  const waiters = spans.filter((span) => span.waited).sort((a, b) => b.waited - a.waited);
  const held = [...intervals(holders, "start", "stop")];
  const queued = [...intervals(waiters, "asked", "start")];
  const fullest = most(held, ([, , open]) => sum(open, (span) => span.claim));
  const waited = duration(sum(waiters, (span) => span.waited));
  const facts = [
    source,
    counted(holders.length, "claim"),
    `at most ${size(fullest)} at once${usable ? ` of ${size(usable)}` : ""}`,
    waiters.length ? `${counted(new Set(waiters.map(testOf)).size, "test")} waited, ${waited} in all` : "no waits",
  ].join(" · ");
  const canvas = element("canvas", { role: "img", ariaLabel: `Claims over time: ${facts}` });
  const readout = element("div", { className: "readout" });
  const picked = element("div", { className: "picked" });
  const caption = element("figcaption", {}, title, small(facts));
  const figure = element("figure", {}, caption, canvas, readout, picked);
  find("#timelines").append(figure);
  if (waiters.length) listWaits(figure, waiters, spans);

  const end = most(spans, (span) => span.stop) || 1;
  const plot = { holders, waiters, held, queued, usable, end, top: Math.max(usable, fullest, 1) };
  new ResizeObserver(() => canvas.clientWidth && paint(canvas, plot)).observe(canvas);
  canvas.onmousemove = (event) => pointAt(canvas, readout, plot, event);
  canvas.onclick = (event) => picked.replaceChildren(...linesAt(canvas, plot, event).map(small));
  canvas.onmouseleave = () => readout.replaceChildren();
}

function claimed(span) {
  if (span.whole) return "the whole card";
  return span.claim ? size(span.claim, Math.ceil) : "no claim";
}

function listWaits(figure, waiters, spans) {
  const headings = ["Waits, longest first", "Waited", "For", "Asked at"];
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  figure.append(
    element("table", { className: "waits" }, element("thead", {}, head), element("tbody", {})),
    element("button", { className: "more" }),
  );
  fill(figure, waiters, 10, (span) => [element(
    "tr",
    { className: "item" },
    element("th", { scope: "row" }, element("code", {}, span.id), ...blame(span, spans)),
    labelled("waited", duration(span.waited)),
    labelled("for", claimed(span)),
    labelled("asked at", duration(span.asked / 1000)),
  )]);
}

// Returns the tests that held up a wait: first any that had the whole card, and then by how much
// memory they held for how long. One that claims nothing is in the way only of the whole card.
function blockers(waiter, spans) {
  const overlap = (span) => Math.min(span.stop, waiter.start) - Math.max(span.start, waiter.asked);
  const conflicts = (span) => waiter.whole || span.whole || (waiter.claim && span.claim);
  const weight = (span) => Math.max(span.claim, 1) * overlap(span);
  const key2span = new Map();
  const candidates = spans.filter((span) => overlap(span) > 0 && conflicts(span));
  for (const span of candidates.sort((a, b) => b.whole - a.whole || weight(b) - weight(a))) {
    const key = testOf(span);
    if (key !== testOf(waiter) && !key2span.has(key)) key2span.set(key, span);
  }
  return [...key2span.values()];
}

function blame(waiter, spans) {
  const [main, ...rest] = blockers(waiter, spans);
  if (!main) return [small("behind no VRAM claim in this report: another program, or host memory")];
  const file = `${waiter.id.split("::")[0]}::`;
  const name = (span) => [
    span.id.startsWith(file) ? span.id.slice(file.length) : span.id,
    ` (${claimed(span)})`,
    span.record === waiter.record ? "" : ` of ${span.record}`,
  ].join("");
  const more = rest.length ? folded(`and ${count(rest.length)} more`, () => rest.map(name).map(small)) : "";
  return [small(`behind ${name(main)}`), more];
}
