// A recent request: its verdict, its timeline, and what opens below it.

import { count, element, shape, time } from "./view.js";

const BASE = 21; // the height of the timeline's axis

const ENDINGS = {
  http_error: "The upstream answered with an error status.",
  stream_error: "The upstream accepted the request, and then reported an error.",
  truncated: "The stream ended early. If that always happens at the same duration, look for a total timeout on the way.",
  client_cancelled: "The client left before the end. If it had waited long, its own timeout may be why.",
  timeout: "The upstream passed connect_timeout or idle_timeout.",
  upstream_failed: "The upstream could not be reached, or gave no valid response. The proxy's stderr says why.",
  rejected: "The proxy refused it: no route, a bad path, or too many requests open.",
  shutdown: "It was still open when the drain ended.",
};
const STALL = "No token came for stall_after or longer. Look at the provider's queue, or at preemption on the server.";

/** A request's label, symbol and CSS class. Each has its own symbol, so that colour is never needed. */
function statusBadge({ log, stalled }) {
  if (log.outcome === "http_error") return [`status ${log.status}`, "✕", "bad"];
  if (log.outcome !== "ok") return [log.outcome.replace("_", " "), "✕", "bad"];
  if (log.delivery === "buffered") return ["buffered", "■", "bad"];
  if (stalled) return ["stalled", "▲", "bad"];
  if (log.delivery === "bursty") return ["bursty", "◆", "warn"];
  if (log.delivery === "smooth") return ["smooth", "✓", "good"];
  return [log.delivery ?? "no stream", "○", "quiet"];
}

/** The ends of the longest gap, counting the wait for the first token. */
function longestGap({ log, arrivals }) {
  const times = [0, ...arrivals.map(([at]) => at), log.duration_ms];
  const spans = times.slice(1).map((end, index) => [times[index], end]);
  return spans.reduce((longest, span) => (span[1] - span[0] > longest[1] - longest[0] ? span : longest));
}

function timeline(request) {
  const { log, arrivals } = request;
  const x = (ms) => `${Math.min(100, (100 * ms) / Math.max(log.duration_ms, 0.001))}%`;
  const line = (kind, from, to, y = BASE) => shape("line", { class: kind, x1: x(from), x2: x(to), y1: y, y2: y });
  const events = arrivals.reduce((sum, [, events]) => sum + events, 0);
  const bars = arrivals.map(([at, together], index) => {
    // A slot is reasoning if it is over before the answer begins.
    const isReasoning = (arrivals[index + 1]?.[0] ?? at) <= (log.time_to_answer_ms ?? Infinity) - 1;
    const height = 4 + 16 * Math.min(1, Math.sqrt((4 * together) / events));
    const [kind, y2] = isReasoning ? ["reasoning", BASE + Math.min(height, 8)] : ["answer", BASE - height];
    return shape("line", { class: kind, x1: x(at), x2: x(at), y1: BASE, y2 });
  });
  const first = arrivals[0]?.[0] ?? log.duration_ms;
  const parts = [line("wait", 0, first), line("base", first, log.duration_ms), ...bars];
  if (request.stalled) {
    const [from, to] = longestGap(request);
    const label = `no token for ${time(Math.max(log.max_gap_ms ?? 0, log.ttft_ms ?? log.duration_ms))}`;
    parts.push(line("stall", from + (to - from) / 50, to - (to - from) / 50, BASE - 3));
    parts.push(shape("text", { x: x((from + to) / 2), y: 11 }, label));
  }
  if (log.outcome !== "ok") parts.push(shape("text", { x: "100%", y: BASE + 4 }, "✕"));
  return shape("svg", { role: "img", "aria-label": `${events} token events` }, ...parts);
}

function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => ![null, "–", ""].includes(value));
  return element("dl", {}, ...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function detail({ log, stalled, advice }) {
  const notes = [advice, stalled ? STALL : null, ENDINGS[log.outcome]].filter(Boolean);
  return element(
    "div",
    { class: "detail" },
    ...notes.map((note) => element("p", {}, ...note.split("`").map((part, i) => (i % 2 ? element("code", {}, part) : part)))),
    facts({
      Connected: time(log.connect_ms),
      "Request sent": time(log.request_sent_ms),
      Headers: time(log.headers_ms),
      "Provider's queue": time(log.provider_queue_ms),
      "Provider's prefill": time(log.provider_prefill_ms),
      "First token": time(log.ttft_ms),
      "First of the answer": time(log.time_to_answer_ms),
      End: time(log.duration_ms),
      "Client's upload": time(log.client_upload_ms || null),
      "Waits for the client": time(log.client_wait_ms || null),
    }),
    facts({
      "Max gap": log.max_gap_before && `${time(log.max_gap_ms)}, before ${log.max_gap_before}`,
      "Tokens a second": count(log.tokens_per_second),
      "Input tokens": count(log.input_tokens),
      "Output tokens": log.token_source && `${count(log.output_tokens)}, from ${log.token_source}`,
      "Likely cause": log.buffering_cause,
      "SLOs missed": log.slo_missed.join(", "),
    }),
    facts({
      Request: `${log.method} ${log.path}`,
      Status: log.status,
      Dialect: log.dialect,
      Class: log.class,
      ...log.labels,
      Concurrency: count(log.concurrency),
      Upstream: log.upstream_addr,
      "Upstream's id": log.upstream_request_id,
      Trace: log.trace_id,
    }),
  );
}

export function requestRow(request) {
  const { log } = request;
  const [label, symbol, tone] = statusBadge(request);
  const missed = log.slo_missed.length > 0 && tone !== "bad" ? element("span", { class: "bad" }, " · over SLO") : null;
  const summary = element(
    "summary",
    { class: "request" },
    element("span", { class: "quiet" }, new Date(Date.parse(log.time) + request.offsets.end).toLocaleTimeString("en-GB")),
    element("span", { class: "name" }, element("b", {}, log.route), " ", element("span", { class: "quiet" }, log.model)),
    element("span", {}, element("span", { class: `verdict ${tone}`, "data-mark": symbol }, label), missed),
    element("span", { class: "number" }, time(log.ttft_ms)),
    timeline(request),
    element("span", { class: "number" }, time(log.duration_ms)),
  );
  const row = element("details", {}, summary);
  summary.addEventListener("click", () => row.append(detail(request)), { once: true });
  return row;
}
