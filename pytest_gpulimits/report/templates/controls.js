// The view and the filters. They are kept in the URL's fragment, so that a link restores them and
// Back undoes a change.

const VIEWS = { findings: showFindings, checks: showChecks, memory: showMemory, runs: () => {} };
// Widths in pixels: of the column of names with the page's margins, of each other column when there
// is room, and of the widest screen that counts as a phone's.
const [NAME_WIDTH, COLUMN_WIDTH, PHONE_WIDTH] = [356, 124, 800];

const currentState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let typing = false; // Whether the last change was to the search box. Back undoes a search whole.

function show() {
  const state = currentState();
  const view = Object.hasOwn(VIEWS, state.view) ? state.view : "";
  for (const section of findAll("section")) section.hidden = section.id !== (view || "tests");
  for (const [key, value] of [["view", view], ["group", state.group]]) {
    for (const button of findAll(`[data-${key}]`)) button.ariaPressed = button.dataset[key] === value;
  }
  // A link may name hardware that this report lacks. It must not fall back to another kind.
  find("#on .absent")?.remove();
  if (state.on && !data.columns.includes(state.on)) {
    find("#on").append(element("option", { className: "absent", value: state.on }, `on ${state.on}`));
  }
  for (const control of findAll("[data-filter]")) control.value = state[control.dataset.filter] ?? "";
  (VIEWS[view] ?? showTests)(state);
  fitToWidth();
}

function go(state, isSearch = false) {
  const entries = Object.entries(state).filter(([, value]) => value);
  history[typing && isSearch ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(entries)}`);
  typing = isSearch;
  show();
}

const choose = (key, value) => go({ ...currentState(), [key]: value }, key === "q");

// Fits the table to the window, and keeps focused rows below the sticky header. On a phone each row's
// cells are stacked. On a wider screen many columns get narrower, and then scroll sideways.
function fitToWidth() {
  const columns = find("#tests").hidden ? 5 : Math.max(data.columns.length, 3);
  const fits = innerWidth >= NAME_WIDTH + COLUMN_WIDTH * columns;
  document.body.classList.toggle("narrow", !fits && innerWidth <= PHONE_WIDTH);
  document.body.classList.toggle("dense", !fits && innerWidth > PHONE_WIDTH);
  const header = find("section:not([hidden]) thead")?.offsetHeight ?? 0;
  document.documentElement.style.scrollPaddingTop = `${header + 12}px`;
}

function showAges() {
  const words = new Intl.RelativeTimeFormat("en");
  for (const time of findAll("time")) {
    const minutes = (time.dataset.seconds - Date.now() / 1000) / 60;
    const span = Math.abs(minutes);
    const [length, unit] = span < 120 ? [1, "minute"] : span < 2880 ? [60, "hour"] : [1440, "day"];
    time.textContent = words.format(Math.trunc(minutes / length), unit);
    time.classList.toggle("warn", -minutes >= 60 * data.oldHours);
  }
  // A page that was healthy when it was made may be all that is left of a job that has stopped.
  const newest = find("header time.warn");
  if (newest && find("#verdict.good")) {
    find("#verdict").className = "warn";
    find("#verdict p").replaceChildren(
      element("strong", {}, "Out of date:"),
      ` these runs were healthy, but the newest started ${newest.textContent}.`,
    );
    document.title = "GPU tests: out of date";
  }
}

for (const control of findAll("[data-filter]")) {
  control.oninput = () => choose(control.dataset.filter, control.value);
}
for (const button of findAll(".in-force button")) {
  button.onclick = () => {
    go({ view: currentState().view });
    find("section:not([hidden]) [data-filter=q]").focus(); // The button is now hidden.
  };
}
for (const button of findAll("[data-view]")) button.onclick = () => choose("view", button.dataset.view);
for (const button of findAll("[data-group]")) {
  const { group } = button.dataset;
  button.onclick = () => choose("group", currentState().group === group ? "" : group);
}
find("#top").onclick = (event) => {
  event.preventDefault(); // Following the link would clear the filters.
  find("nav button").focus();
};
addEventListener("popstate", () => {
  typing = false;
  show();
});
addEventListener("resize", fitToWidth);
showAges();
show();
