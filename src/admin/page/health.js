// The top of the page: whether all is well, and a sentence for each route in trouble.

import { link } from "./state.js";
import { element } from "./view.js";

/** @import { Route, Tone } from "./types.js" */

/**
 * Each has its own symbol, so that colour is never needed.
 * @type {Record<Route["health"], {mark: string, tone: Tone}>}
 */
export const HEALTH = {
  failing: { mark: "✕", tone: "bad" },
  degraded: { mark: "▲", tone: "warn" },
  recovered: { mark: "↻", tone: "quiet" },
  healthy: { mark: "✓", tone: "good" },
  idle: { mark: "○", tone: "quiet" },
};

/** @param {Route[]} routes The worst first. */
export function headline(routes) {
  const active = routes.filter((route) => route.health !== "idle");
  const troubled = active.filter((route) => route.health === "failing" || route.health === "degraded");
  const { mark, tone } = HEALTH[troubled[0]?.health ?? (active.length > 0 ? "healthy" : "idle")];
  const which = active.length < routes.length ? "routes with traffic" : "routes";
  const verb = troubled.length === 1 ? "is" : "are";
  let text = `All ${active.length} ${which} are healthy`;
  if (active.length === 0) text = "No route has had a request lately";
  else if (active.length === 1) text = `${active[0]?.name} is ${troubled.length > 0 ? "in trouble" : "healthy"}`;
  else if (troubled.length > 0) text = `${troubled.length} of ${active.length} ${which} ${verb} in trouble`;
  return { mark, tone, text };
}

/** @param {Route[]} routes */
export function problems(routes) {
  return routes
    .filter((route) => route.sentence !== null)
    .map(({ name, health, sentence }) =>
      element(
        "li",
        { "data-key": name, class: HEALTH[health].tone, "data-mark": HEALTH[health].mark },
        link({ route: name, model: null, label: null, q: null, list: "flagged" }, {}, name),
        element("span", {}, sentence),
      ),
    );
}
