// Fetches the data every second, shows it, and acts on what the reader does.

import { detail } from "./detail.js";
import { headline, problems } from "./health.js";
import { modelHeader, modelRow, sorted, sortOptions } from "./models.js";
import { hasSelection, patch, setText } from "./patch.js";
import { endedRow, keyOf, waitingRow } from "./requests.js";
import { routeRow } from "./routes.js";
import { filterChips, link, state, urlWith } from "./state.js";
import { clock, element, find } from "./view.js";

/** @import { Ended, Live, Waiting } from "./types.js" */

const INTERVAL_MS = 1000;
const TIMEOUT_MS = 3000;
/** The models that are shown until the reader asks for all. */
const FIRST_MODELS = 8;
/** An opened request has an entry in the history, so that Back closes it. */
const DIALOG_STATE = "dialog";
const LISTS = { latest: "Latest", flagged: "Flagged", slowest: "Slowest" };

/** @param {string} id */
const part = (id) => find(`#${id}`, HTMLElement);
const [search, other] = [find("#search", HTMLInputElement), find("#other", HTMLInputElement)];
const [sort, dialog] = [find("#sort", HTMLSelectElement), find("dialog", HTMLDialogElement)];

/** The requests that are on the page, which may be older than the data. */
const listed = { query: "", waiting: /** @type {Waiting[]} */ ([]), ended: /** @type {Ended[]} */ ([]) };
let isMouseOverList = false;
let latestFetch = 0;
/** When the proxy last answered. */
let lastAnswer = 0;

/** @type {(text: string) => HTMLElement} */
const nothing = (text) => element("p", { class: "nothing" }, text);
/** @type {(rows: HTMLElement[], text: string) => HTMLElement[]} */
const rowsOr = (rows, text) => (rows.length > 0 ? rows : [element("tr", {}, element("td", { colspan: 12 }, nothing(text)))]);
const isNarrowed = () => ["q", "route", "model", "label"].some((key) => state().has(key));

/** @param {Live} live */
function showEmpty({ routes }) {
  const urls = routes.flatMap(({ name, base_url: url }) => (url === null ? [] : [{ name, url }]));
  patch(part("base-urls"), urls.flatMap(({ name, url }) => [element("dt", {}, name), element("dd", {}, url)]));
  setText(part("probe"), `streamgauge probe ${urls[0]?.url}/v1/chat/completions --model NAME --requests 5`);
}

/** @param {Live} live */
function showHealth({ routes }) {
  const { mark, tone, text } = headline(routes);
  part("health").dataset.tone = tone;
  patch(part("headline"), [element("span", { class: tone, "data-mark": mark }, text)]);
  patch(part("problems"), problems(routes));
  document.title = tone === "bad" || tone === "warn" ? `${mark} ${text} · streamgauge` : "streamgauge";
}

/** @param {Live} live */
function showTables({ routes, models, models_left_out: leftOut, window_seconds: seconds }) {
  const isShown = (/** @type {string} */ name) =>
    !isNarrowed() || name === state().get("route") || models.some((model) => model.route === name);
  setText(part("window"), `The last ${seconds / 60} minutes. An SLO's percentage is the share of requests that met it.`);
  patch(part("routes"), rowsOr(routes.filter((route) => isShown(route.name)).map(routeRow), "No route matches."));

  const showsAll = state().has("all") || models.length <= FIRST_MODELS + 1;
  const rows = sorted(models, routes).slice(0, showsAll ? undefined : FIRST_MODELS);
  patch(part("model-header"), modelHeader());
  patch(part("models"), rowsOr(rows.map(modelRow), isNarrowed() ? "No model matches." : "No requests in that time."));
  const toggle = link({ all: showsAll ? null : "1" }, {}, showsAll ? "Show fewer" : `Show all ${models.length}`);
  const more = element("span", {}, ` ${leftOut} quieter ones are left out: search to find them.`);
  patch(part("more"), [...(models.length > FIRST_MODELS + 1 ? [toggle] : []), ...(leftOut > 0 ? [more] : [])]);
}

/** @param {Live} live */
function showRequests({ waiting, requests }) {
  const chosen = state().get("list") ?? "latest";
  const tab = (/** @type {[string, string]} */ [list, label]) =>
    link({ list: list === "latest" ? null : list }, { "aria-current": list === chosen ? "true" : null }, label);
  patch(part("lists"), Object.entries(LISTS).map(tab));

  // Rows must not move from under a reader, unless the reader has asked for other ones.
  const list = part("list");
  const isInUse = isMouseOverList || hasSelection(list) || list.querySelector(":focus-visible") !== null;
  const isHeld = isInUse && listed.query === location.search && listed.ended.length + listed.waiting.length > 0;
  part("held").classList.toggle("shown", isHeld);
  if (isHeld) return;
  Object.assign(listed, { query: location.search, waiting, ended: requests });
  const none = isNarrowed() ? "No request that is still kept matches." : chosen === "flagged" ? "Nothing has been flagged." : "No request has ended yet.";
  patch(part("waiting"), waiting.map(waitingRow));
  patch(part("requests"), requests.length > 0 ? requests.map(endedRow) : [nothing(none)]);
}

/** @param {Live | null} live `null` if the proxy did not answer. */
function showStatus(live) {
  const since = lastAnswer > 0 ? ` These numbers are from ${clock(lastAnswer)}.` : "";
  const [tone, text] =
    live === null
      ? ["bad", `✕ The proxy does not answer.${since} Trying again…`]
      : live.is_draining
        ? ["warn", "▲ Draining: this replica is shutting down"]
        : ["", "● Live, from this replica"];
  part("status").className = tone;
  setText(part("status"), text);
  document.body.classList.toggle("stale", live === null);
  if (live === null) document.title = "No answer · streamgauge";
}

/** @returns {Promise<Live | null>} */
async function load() {
  try {
    const response = await fetch(`live.json${location.search}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function refresh() {
  const thisFetch = ++latestFetch;
  const live = await load();
  if (thisFetch !== latestFetch) return;
  showStatus(live);
  if (live === null) return;
  lastAnswer = Date.now();
  const isEmpty = live.is_empty && !state().has("other");
  part("empty").hidden = !isEmpty;
  part("main").hidden = isEmpty;
  for (const show of isEmpty ? [showEmpty] : [showHealth, showTables, showRequests]) show(live);
}

function showControls() {
  search.value = state().get("q") ?? "";
  other.checked = state().has("other");
  sort.value = state().get("sort") ?? "";
  patch(part("chips"), filterChips());
}

/**
 * @param {string} url
 * @param {"pushState" | "replaceState"} how Typing must not fill the browser's history.
 */
function go(url, how = "pushState") {
  history[history.state === DIALOG_STATE ? "replaceState" : how](null, "", url);
  dialog.close();
  showControls();
  void refresh();
}

/** @param {Event} event */
function openRequest({ target, type }) {
  const row = target instanceof Element ? target.closest("[role=button]") : null;
  if (!(row instanceof HTMLElement) || hasSelection(row)) return;
  const { key, place } = row.dataset;
  const request = listed.ended.find((ended) => keyOf(ended) === key) ?? listed.waiting[Number(place)];
  if (!request) return;
  part("detail").replaceChildren(...detail(request));
  // Focus returns to the row, and would keep the list paused for a reader who has no use for it there.
  if (type === "click") row.blur();
  history.pushState(DIALOG_STATE, "");
  dialog.showModal();
}

sort.append(...sortOptions());
sort.addEventListener("change", () => go(urlWith({ sort: sort.value || null })));
search.addEventListener("input", () => go(urlWith({ q: search.value || null }), "replaceState"));
other.addEventListener("change", () => go(urlWith({ other: other.checked ? "1" : null })));
addEventListener("popstate", () => go(location.href, "replaceState"));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.addEventListener("click", (event) => {
  const anchor = event.target instanceof Element ? event.target.closest("a[href^='?']") : null;
  if (anchor instanceof HTMLAnchorElement && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    getSelection()?.removeAllRanges();
    go(anchor.href);
  }
});
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener("close", () => history.state === DIALOG_STATE && history.back());
part("list").addEventListener("click", openRequest);
part("list").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  openRequest(event);
});
// Not `:hover`, which stays on after a tap.
part("list").addEventListener("pointermove", ({ pointerType }) => (isMouseOverList = pointerType === "mouse"));
part("list").addEventListener("pointerleave", () => (isMouseOverList = false));

showControls();
for (;;) {
  if (!document.hidden || lastAnswer === 0) await refresh();
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
}
