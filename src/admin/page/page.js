// Shows each answer of the proxy, and acts on what the reader does.

import { showDialog } from "./dialog.js";
import { subscribe } from "./feed.js";
import { showEmpty, showHealth } from "./health.js";
import { isListPaused, showLists } from "./lists.js";
import { showModels, sortOptions } from "./models.js";
import { patch } from "./patch.js";
import { showRoutes } from "./routes.js";
import { filterChips, navigate, state, urlWith } from "./state.js";
import { showStatus } from "./status.js";
import { find, hasSelection, part } from "./view.js";

/** @import { Live } from "./types.js" */

const [search, other] = [find("#search", HTMLInputElement), find("#other", HTMLInputElement)];
const sort = find("#sort", HTMLSelectElement);

/** @type {number | null} */
let shownAt = null;

/** @param {Live} live */
function showPage(live) {
  const isEmpty = live.is_empty && !state().has("other");
  part("empty").hidden = !isEmpty;
  part("main").hidden = isEmpty;
  // Only requests have ids, so a search for one leaves nothing in the tables.
  const isIdSearch = state().has("q") && live.models.length === 0 && live.requests.length + live.waiting.length > 0;
  part("routes-section").hidden = part("models-section").hidden = isIdSearch;
  for (const show of isEmpty ? [showEmpty] : [showHealth, showRoutes, showModels, showLists]) show(live);
  shownAt = Date.now();
}

const refresh = subscribe((live) => {
  // A change would end a selection. All of the page waits, so that no part contradicts another.
  const isPaused = hasSelection(part("main")) || hasSelection(part("empty"));
  if (live !== null && !isPaused) showPage(live);
  if (live !== null) showDialog(live.opened);
  showStatus({ live, shownAt, paused: isPaused ? "page" : isListPaused() ? "list" : null });
});

function followUrl() {
  if (search.value !== (state().get("q") ?? "")) search.value = state().get("q") ?? "";
  other.checked = state().has("other");
  sort.value = state().get("sort") ?? "";
  patch(part("chips"), filterChips());
  void refresh();
}

function clearSelection() {
  if (hasSelection(part("main")) || hasSelection(part("empty"))) getSelection()?.removeAllRanges();
}

sort.append(...sortOptions());
sort.addEventListener("change", () => navigate(urlWith({ sort: sort.value || null })));
search.addEventListener("input", () => navigate(urlWith({ q: search.value || null }), "replaceState"));
other.addEventListener("change", () => navigate(urlWith({ other: other.checked ? "1" : null })));
document.addEventListener("click", (event) => {
  const href = event.target instanceof Element ? event.target.closest("a")?.getAttribute("href") : null;
  if (!href || !"?#".includes(href.charAt(0)) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (href.startsWith("?")) return navigate(href);
  // Going back to a URL with a fragment, as closing a dialog does, would take the focus from its row.
  part(href.slice(1)).scrollIntoView();
  part(href.slice(1)).focus({ preventScroll: true });
});
part("resume").addEventListener("click", () => {
  clearSelection();
  // Safari gives a button no focus, so the row would keep it.
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  void refresh();
});
addEventListener("popstate", () => {
  clearSelection();
  followUrl();
});
followUrl();
