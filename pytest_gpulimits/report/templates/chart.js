// Paints the chart of claims and waits over time, and says what lies under the pointer.

// A chart's layout, in pixels. Claims are stacked above FLOOR, and waiting tests are drawn below
// it.
const [LEFT, RIGHT, CEILING, FLOOR, QUEUE] = [64, 20, 16, 152, 22];

function paint(canvas, { held, queued, usable, end, top }) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const [claim, bad, wait, line, text, muted] = ["claim", "bad", "wait", "line", "text", "muted"]
    .map((name) => style.getPropertyValue(`--${name}`));
  const x = (time) => LEFT + (time / end) * (width - LEFT - RIGHT);
  const y = (bytes) => FLOOR - (bytes / top) * (FLOOR - CEILING);
  // Round to whole pixels to avoid gaps between bars, and draw each at least one pixel wide.
  const bar = (from, to, upper, lower) => {
    const [left, right] = [Math.round(x(from)), Math.round(x(to))];
    context.fillRect(left, upper, Math.max(right - left, 1), lower - upper);
  };
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px system-ui, sans-serif";

  context.fillStyle = line;
  for (const bytes of [0, top / 2, top]) bar(0, end, y(bytes), y(bytes) + 1);
  for (const [from, to, open] of held) {
    let below = 0;
    for (const span of open) {
      context.fillStyle = span.failed ? bad : claim;
      context.globalAlpha = span.failed ? 1 : [1, 0.55, 0.85, 0.4, 0.7][span.index % 5];
      bar(from, to, y(below + span.claim), y(below));
      below += span.claim;
    }
  }
  context.globalAlpha = 1;
  context.fillStyle = wait;
  const longest = Math.max(most(queued, ([, , open]) => open.length), 3);
  for (const [from, to, open] of queued) {
    bar(from, to, FLOOR + 4, FLOOR + 4 + (QUEUE * open.length) / longest);
  }
  context.fillStyle = text;
  for (let left = LEFT; usable && left < width - RIGHT; left += 10) {
    context.fillRect(left, y(usable) - 1, 6, 1.5);
  }

  context.fillStyle = muted;
  context.textAlign = "right";
  for (const bytes of [0, top / 2, top]) context.fillText(size(bytes), LEFT - 8, y(bytes) + 3);
  context.fillText("waiting", LEFT - 8, FLOOR + 18);
  context.textAlign = "center";
  for (let tick = 0; tick <= 4; tick += width < 500 ? 2 : 1) {
    context.fillText(duration((end * tick) / 4000), x((end * tick) / 4), height - 6);
  }
}

// Lists the tests within two pixels of the pointer, as most are narrower than one in a long run.
function linesAt(canvas, { holders, waiters, end }, { offsetX }) {
  const pixel = end / (canvas.clientWidth - LEFT - RIGHT);
  const time = (offsetX - LEFT) * pixel;
  const near = (from, to) => (span) => span[from] <= time + 2 * pixel && span[to] >= time - 2 * pixel;
  return [
    ...waiters.filter(near("asked", "start")).map((span) => (
      `waited ${duration(span.waited)} for ${claimed(span)}: ${span.id}`
    )),
    ...holders.filter(near("start", "stop")).map((span) => `${claimed(span)}: ${span.id}`),
  ];
}

function pointAt(canvas, readout, plot, event) {
  const { clientX, clientY } = event;
  const lines = linesAt(canvas, plot, event);
  const rest = lines.length > 6 ? [`and ${count(lines.length - 6)} more: click to list them all`] : [];
  readout.textContent = [...lines.slice(0, 6), ...rest].join("\n");
  const { clientWidth, clientHeight } = document.documentElement;
  const within = (start, length, room) => `${Math.max(Math.min(start + 14, room - length - 8), 8)}px`;
  readout.style.left = within(clientX, readout.offsetWidth, clientWidth);
  readout.style.top = within(clientY, readout.offsetHeight, clientHeight);
}
