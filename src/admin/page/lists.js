// The three lists of requests: those of the latest freeze, those that wait, and those that have ended.

import { openRequest } from "./dialog.js";
import { patch, setText } from "./patch.js";
import { columns, requestRow } from "./requests.js";
import { isNarrowed, link, state, urlWith } from "./state.js";
import { axisLabels, freezeAxis, waitingAxis } from "./timeline.js";
import { clock, count, element, find, hasSelection, part, time } from "./view.js";

/** @import { Freeze, Live, Request } from "./types.js" */

const LISTS = { latest: "Latest", flagged: "Flagged", slowest: "Slowest" };

const dialog = find("dialog", HTMLDialogElement);
const lists = ["freeze", "waiting", "requests"].map(part);

/** The requests that are on the page, which may be older than the data, and the query that found them. */
const listed = { query: "", requests: /** @type {Request[]} */ ([]) };
let isMouseOverList = false;

/** Rows must not move from under a reader, unless the reader has asked for other ones. */
export function isListPaused() {
  const isInUse = isMouseOverList || dialog.open || lists.some((list) => list.contains(document.activeElement));
  return isInUse && listed.query === urlWith({}) && listed.requests.length > 0;
}

/** @param {Freeze | null} freeze */
function showFreeze(freeze) {
  part("freeze-section").hidden = freeze === null;
  if (freeze === null) return;
  const { route, streams, start, duration_ms: duration, requests, cause } = freeze;
  const shown = requests.filter((request) => request.key !== cause).length;
  const some = shown < streams ? ` These are ${shown} of them.` : "";
  const what = `${count(streams)} streams of ${route} froze together at ${clock(start)}, for ${time(duration)}.`;
  setText(part("freeze-note"), what + some);
  const axis = freezeAxis(freeze);
  const rows = requests.map((request) => requestRow(request, axis, request.key === cause));
  patch(part("freeze"), [columns("Ended", axisLabels(axis), "Total"), ...rows]);
}

/** @param {Request[]} waiting */
function showWaiting(waiting) {
  part("waiting").hidden = waiting.length === 0;
  const axis = waitingAxis(waiting);
  const rows = waiting.map((request) => requestRow(request, axis));
  patch(part("waiting"), waiting.length > 0 ? [columns("Still open", axisLabels(axis), "So far"), ...rows] : []);
}

/** @param {Live} live */
export function showLists({ freeze, waiting, requests, slowest_since: since }) {
  const chosen = state().get("list") ?? "latest";
  const tab = (/** @type {[string, string]} */ [list, label]) =>
    link({ list: list === "latest" ? null : list }, { "aria-current": list === chosen ? "true" : null }, label);
  patch(part("lists"), Object.entries(LISTS).map(tab));
  if (isListPaused()) return;

  Object.assign(listed, { query: urlWith({}), requests: [...requests, ...waiting, ...(freeze?.requests ?? [])] });
  setText(part("list-note"), chosen === "slowest" ? `The longest waits for output since ${clock(since)}.` : "");
  showFreeze(freeze);
  showWaiting(waiting);
  const none = { flagged: "Nothing has been flagged.", slowest: "No request has ended in that time." }[chosen];
  const nothing = isNarrowed() ? "No request that is still kept matches." : (none ?? "No request has ended yet.");
  const rows = [columns("Ended", "Token arrivals, each to its own scale", "Total"), ...requests.map((request) => requestRow(request))];
  patch(part("requests"), requests.length > 0 ? rows : [element("p", { class: "nothing" }, nothing)]);
}

/** @param {Event} event */
function openRow({ target }) {
  const row = target instanceof Element ? target.closest("[role=button]") : null;
  if (!(row instanceof HTMLElement) || hasSelection(row)) return;
  const request = listed.requests.find(({ key }) => key === row.dataset.key);
  if (request) openRequest(request, row);
}

for (const list of lists) {
  list.addEventListener("click", openRow);
  list.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    openRow(event);
  });
  // `:hover` would not do, since it stays on after a tap.
  list.addEventListener("pointermove", ({ pointerType }) => (isMouseOverList = pointerType === "mouse"));
  list.addEventListener("pointerleave", () => (isMouseOverList = false));
}
