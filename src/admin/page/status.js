// The header and the tab's title, which stay true while the rest of the page is paused or stale.

import { headline } from "./health.js";
import { setText } from "./patch.js";
import { clock, part, printable } from "./view.js";

/** @import { Live } from "./types.js" */

/**
 * @typedef {object} Freshness
 * @property {Live | null} live The last answer, or `null` if the last fetch failed.
 * @property {number | null} shownAt When the data on the page was fetched.
 * @property {"page" | "list" | null} paused
 */

/**
 * @param {Freshness} freshness
 * @returns {[tone: string, text: string]}
 */
function describe({ live, shownAt, paused }) {
  const since = shownAt === null ? "" : clock(shownAt);
  if (live === null) return ["bad", `✕ The proxy does not answer.${since && ` These numbers are from ${since}.`}`];
  if (paused === "page") {
    const { mark, text } = headline(live.routes);
    return ["warn", `Paused at ${since}, while text is selected. Now: ${mark} ${text}.`];
  }
  const list = paused === "list" ? " The list is paused." : "";
  if (live.is_draining) return ["warn", `▲ Draining: this replica is shutting down.${list}`];
  return ["", `● Live, from this replica.${list}`];
}

/** @param {Live | null} live */
function title(live) {
  if (live === null) return "✕ No answer · streamgauge";
  const { mark, tone, text, cause } = headline(live.routes);
  if (tone === "bad" || tone === "warn") return printable(`${mark} ${text}${cause ? `. ${cause}` : ""} · streamgauge`);
  return live.is_draining ? "▲ Draining · streamgauge" : "streamgauge";
}

/** @param {Freshness} freshness */
export function showStatus(freshness) {
  const { live, paused } = freshness;
  const [tone, text] = describe(freshness);
  part("status").className = tone;
  setText(part("status"), text);
  part("resume").hidden = live === null || paused === null;
  document.body.classList.toggle("stale", live === null);
  document.title = title(live);
}
