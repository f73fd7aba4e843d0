// A row of the table of routes and models.

import { count, element, time } from "./view.js";

const cell = (tone, ...children) => element("td", { class: tone }, ...children);
const isOver = (slo) => Boolean(slo) && slo.value > slo.threshold;

function sloNote(slo, name) {
  if (!slo) return null;
  const [mark, tone] = slo.value === null ? ["", ""] : isOver(slo) ? ["▲ ", "bad"] : ["✓ ", "good"];
  const title = `p${Number((slo.objective * 100).toFixed(4))} is ${time(slo.value)}`;
  return element("small", { class: tone, title }, `${mark}${name} ${time(slo.threshold)}`);
}

function latency({ p50, p99 }, slo, name = "SLO") {
  return [cell("", time(p50)), cell(isOver(slo) ? "bad" : "", time(p99), sloNote(slo, name))];
}

function share(part, whole, tone) {
  if (part === 0) return cell("quiet", whole === 0 ? "–" : "0%");
  const percent = (100 * part) / whole;
  return cell(tone, percent < 1 ? "<1%" : `${percent.toFixed(0)}%`);
}

export function modelRow(row) {
  const model = row.class === "default" ? row.model : `${row.model} (${row.class})`;
  const about = element("small", {}, `${model} · ${count(row.requests)} ended`);
  const known = Object.entries(row.labels).filter(([, value]) => value !== "unknown");
  const labels = known.map(([name, value]) => `${name}=${value}`).join(" ");
  return element(
    "tr",
    {},
    element("td", { class: "name", title: `${model} ${labels}` }, element("b", {}, row.route), ` ${labels}`, about),
    ...latency(row.ttft, row.ttft.slo),
    ...latency(row.itl, row.tpot?.slo, "TPOT SLO"),
    ...latency(row.max_gap, row.max_gap.slo),
    cell("", count(row.tokens_per_second)),
    cell("", count(row.total_tokens_per_second)),
    cell("", count(row.in_flight)),
    row.stalled > 0 ? cell("bad", `▲ ${count(row.stalled)}`) : cell("quiet", "0"),
    share(row.buffered, row.judged, "bad"),
    share(row.bursty, row.judged, "warn"),
  );
}
