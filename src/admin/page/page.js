// Fetches the data every two seconds, and keeps the page up to date with it.

import { modelRow } from "./models.js";
import { requestRow } from "./requests.js";
import { element } from "./view.js";

const INTERVAL_MS = 2000;
const find = (selector) => document.querySelector(selector);
const [list, filter, status] = ["#requests", "#flagged", "#status"].map(find);

let live = null;

function showRequests() {
  const requests = filter.checked ? live.flagged : live.latest;
  const nothing = filter.checked ? "Nothing has been flagged." : "No request has ended yet.";
  list.replaceChildren(...(requests.length ? requests.map(requestRow) : [element("p", { class: "nothing" }, nothing)]));
}

function show() {
  const isEmpty = live.models.length === 0 && live.latest.length === 0;
  find("#empty").hidden = !isEmpty;
  find("main").hidden = isEmpty;

  const more = live.models_left_out > 0 ? ` ${live.models_left_out} quieter models are left out.` : "";
  find("#window").textContent = `The last ${live.window_seconds / 60} minutes, estimated from the histograms.${more}`;
  const idle = element("tr", {}, element("td", { class: "nothing", colspan: 13 }, "No requests in that time."));
  find("#models").replaceChildren(...(live.models.length ? live.models.map(modelRow) : [idle]));

  // Rows must not move from under a reader.
  const isHeld = list.querySelector("details:is([open], :hover, :has(:focus-visible))") !== null;
  find("#held").hidden = !isHeld;
  if (!isHeld) showRequests();
}

async function load() {
  try {
    const response = await fetch("live.json", { signal: AbortSignal.timeout(5 * INTERVAL_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

filter.addEventListener("change", showRequests);
for (;;) {
  if (!document.hidden || live === null) {
    const loaded = await load();
    status.textContent = loaded ? "● Live, from this replica" : "✕ The proxy does not answer. Trying again…";
    status.className = loaded ? "" : "bad";
    if (loaded) {
      live = loaded;
      show();
    }
  }
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
}
