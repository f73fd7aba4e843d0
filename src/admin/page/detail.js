// What an opened request shows.

import { describeWait, statusOf } from "./requests.js";
import { labelLink, link } from "./state.js";
import { timeline } from "./timeline.js";
import { NO_VALUE, count, element, percent, time } from "./view.js";

/** @import { Ended, Head, Waiting } from "./types.js" */
/** @typedef {Record<string, Node | string | null>} Facts */

/** @type {Record<string, string>} */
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

/**
 * Leaves out each fact that is not known.
 * @param {string} title
 * @param {Facts} entries
 */
function facts(title, entries) {
  const known = Object.entries(entries).filter(([, value]) => value && value !== NO_VALUE);
  const items = known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return items.length > 0 && element("div", {}, element("h3", {}, title), element("dl", {}, ...items));
}

/** @param {string | null} id */
function copyable(id) {
  if (id === null) return null;
  const [code, button] = [element("code", {}, id), element("button", { type: "button" }, "Copy")];
  button.addEventListener("click", () => {
    // `navigator.clipboard` does not exist on a page that comes from another host by plain HTTP.
    getSelection()?.selectAllChildren(code);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
  return element("span", { class: "copyable" }, code, button);
}

/**
 * @param {Head} head
 * @returns {Facts}
 */
function requestFacts(head) {
  const labels = Object.entries(head.labels).flatMap(([name, value]) => [labelLink(name, value ?? "unknown"), " "]);
  return {
    Route: link({ route: head.route }, {}, head.route),
    Model: link({ route: head.route, model: head.model }, {}, head.model),
    Class: head.class,
    Labels: labels.length > 0 ? element("span", {}, ...labels) : null,
    Began: new Date(head.time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" }),
    Request: `${head.method} ${head.path}`,
    Upstream: head.upstream_addr,
  };
}

/** @type {(head: Head, responseId: string | null) => HTMLElement | false} */
const ids = (head, responseId) =>
  facts("Ids", {
    "Provider's id": copyable(head.upstream_request_id),
    Response: copyable(responseId),
    Trace: copyable(head.trace_id),
    "Time in UTC": copyable(head.time),
  });

/** @param {string} text With code between backticks. */
const note = (text) => element("p", {}, ...text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part)));

/** @param {Ended} request */
function endedDetail(request) {
  const { log, network_ms, stalled, advice } = request;
  return [
    timeline(request),
    ...[advice, stalled ? STALL : null, ENDINGS[log.outcome]].map((text) => (text ? note(text) : null)),
    facts("Request", {
      ...requestFacts(log),
      Bytes: count(log.request_bytes),
      Attempt: count(log.attempt),
      Dialect: log.dialect,
      "Service tier": log.service_tier,
      Concurrency: count(log.concurrency),
    }),
    facts("Phases", {
      Connected: time(log.connect_ms),
      "Request sent": time(log.request_sent_ms),
      Headers: time(log.headers_ms),
      "Provider's time": time(log.provider_head_ms),
      Network: time(network_ms),
      "Provider's queue": time(log.provider_queue_ms),
      "Provider's prefill": time(log.provider_prefill_ms),
      "First token": time(log.ttft_ms),
      "First of the answer": time(log.time_to_answer_ms),
      End: time(log.duration_ms),
      "Client's upload": time(log.client_upload_ms || null),
      "Waits for the client": time(log.client_wait_ms || null),
      "Proxy's lag": time(log.proxy_lag_ms || null),
    }),
    facts("Result", {
      Outcome: log.outcome,
      Status: count(log.status),
      "Error type": log.error_type,
      "Error reason": log.error_reason,
      "Retry after": time(log.retry_after_ms),
      "Rate limit left": log.rate_limit_remaining === null ? null : percent(log.rate_limit_remaining, 1),
      "Finish reason": log.finish_reason,
      "SLOs missed": log.slo_missed.join(", "),
      Delivery: [log.delivery, log.buffering_cause].filter(Boolean).join(", "),
      "Max gap": log.max_gap_before && `${time(log.max_gap_ms)}, before ${log.max_gap_before}`,
      "Gap began at": time(log.max_gap_start_ms),
      "Pings in the gap": count(log.max_gap_pings),
      "Tokens a second": count(log.tokens_per_second),
      "Input tokens": count(log.input_tokens),
      "Cached tokens": count(log.cached_tokens),
      "Cache writes": count(log.cache_write_tokens),
      "Output tokens": log.token_source && `${count(log.output_tokens)}, from ${log.token_source}`,
    }),
    ids(log, log.response_id),
  ];
}

/** @param {Waiting} request */
const waitingDetail = (request) => [
  note(`When you opened it, it had gone ${describeWait(request)}.`),
  facts("Request", { ...requestFacts(request), Headers: request.headers_ms === null ? "none yet" : time(request.headers_ms) }),
  ids(request, null),
];

/** @param {Ended | Waiting} request */
export function detail(request) {
  const { route, model } = "log" in request ? request.log : request;
  return [
    element("h2", { id: "detail-title" }, statusOf(request), element("span", {}, `${route} · ${model}`)),
    element("div", { class: "detail" }, ...("log" in request ? endedDetail(request) : waitingDetail(request))),
  ];
}
