// The table of routes, with failures by reason and a mark for each SLO.

import { HEALTH } from "./health.js";
import { patch, setText } from "./patch.js";
import { isNarrowed, link, state } from "./state.js";
import { NO_VALUE, age, count, element, part, percent, rowsOr, sum, words } from "./view.js";

/** @import { Live, Route, Slo } from "./types.js" */

/**
 * @param {Slo} status
 * @param {Route} route
 */
function sloMark({ class: className, slo, threshold_ms: ms, objective, results, is_met: isMet }, route) {
  // A 401 or a 404 gives an SLO no result, so a tick could rest on the few requests from before an outage.
  const isUncertain = isMet === null || (isMet && sum(route.errors) + route.given_up > sum(results));
  const [mark, tone] = isUncertain ? ["○", "quiet"] : isMet ? ["✓", "good"] : ["✕", "bad"];
  const threshold = ms < 1000 ? `${Number(ms.toFixed(3))}ms` : `${Number((ms / 1000).toFixed(3))}s`;
  const counts = Object.entries(results).map(([result, total]) => `${count(total)} ${result}`);
  const title = `${counts.join(", ") || "No results"}. The objective is ${Number((100 * objective).toFixed(4))}%.`;
  return element(
    "span",
    { class: `slo ${tone}`, "data-mark": mark, title },
    `${className === "default" ? "" : `${className}: `}${slo} ≤ ${threshold}`,
    isMet !== null && element("b", {}, ` · ${percent(results.met ?? 0, sum(results))}`),
    isMet !== null && isUncertain && ` of ${count(sum(results))}`,
  );
}

/** @param {Route} route */
function failures({ errors, given_up: givenUp, requests }) {
  const reasons = Object.entries({ ...errors, given_up: givenUp }).filter(([, total]) => total > 0);
  if (reasons.length === 0) return element("td", { class: "quiet", "data-label": "Failed" }, requests ? "0%" : NO_VALUE);
  reasons.sort((a, b) => b[1] - a[1]);
  return element(
    "td",
    { class: "bad", "data-label": "Failed" },
    percent(sum(errors) + givenUp, requests),
    element("small", {}, reasons.map(([reason, total]) => `${words(reason)} ${count(total)}`).join(", ")),
  );
}

/** @param {Route} route */
function routeRow(route) {
  const { mark, tone } = HEALTH[route.health];
  const marks = route.slos.map((slo) => sloMark(slo, route));
  const slos = marks.length > 0 ? marks : [element("span", { class: "quiet" }, "No SLO is set")];
  return element(
    "tr",
    { "data-key": route.name },
    element(
      "td",
      { class: "name" },
      element("span", { class: `mark ${tone}`, role: "img", "aria-label": route.health }, mark),
      link({ route: route.name }, {}, route.name),
    ),
    element(
      "td",
      { "data-label": "Requests" },
      count(route.requests),
      state().has("other") && element("small", {}, `${count(route.other_requests)} other`),
    ),
    failures(route),
    element(
      "td",
      { "data-label": "In flight" },
      count(route.in_flight),
      route.stalled > 0 && element("small", { class: "bad" }, `${count(route.stalled)} stalled`),
    ),
    element("td", { class: "slos" }, ...slos),
  );
}

/** @param {Live} live */
export function showRoutes({ routes, models, uptime_seconds: uptime, window_seconds: window }) {
  const isShown = (/** @type {Route} */ { name }) =>
    !isNarrowed() || name === state().get("route") || models.some((model) => model.route === name);
  const period = uptime < window ? `Since the start, ${age(uptime)} ago` : `The last ${age(window)}`;
  setText(part("window"), `${period}. An SLO's percentage is the share of requests that met it.`);
  patch(part("routes"), rowsOr(routes.filter(isShown).map(routeRow), "No route matches."));
}
