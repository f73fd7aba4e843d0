// What the reader has chosen. It is kept in the URL's query, which `live.json` takes too.

import { element } from "./view.js";

/** @typedef {Record<string, string | string[] | null>} Changes A value of `null` removes its key. */

/** Marks the entry in the history that an opened request has, so that Back closes it. */
export const DIALOG_ENTRY = "dialog";

export const state = () => new URLSearchParams(location.search);

export const isNarrowed = () => ["q", "route", "model", "label"].some((key) => state().has(key));

/**
 * Changes the URL, and has the page follow it as it does after Back.
 * @param {string} url
 * @param {"pushState" | "replaceState"} how Typing must not fill the browser's history.
 */
export function navigate(url, how = "pushState") {
  history[history.state === DIALOG_ENTRY ? "replaceState" : how](null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/**
 * Any change closes the request that is open.
 * @param {Changes} changes
 */
export function urlWith(changes) {
  const query = state();
  query.delete("request");
  for (const [key, values] of Object.entries(changes)) {
    query.delete(key);
    for (const value of [values ?? []].flat()) query.append(key, value);
  }
  return `?${query}`;
}

/**
 * A link that changes the state. `page.js` follows it without loading the page again.
 * @param {Changes} changes
 * @param {import("./view.js").Attributes} attributes
 * @param {import("./view.js").Child[]} children
 */
export const link = (changes, attributes, ...children) =>
  element("a", { href: urlWith(changes), ...attributes }, ...children);

/**
 * Narrows the page to one more label.
 * @param {string} name
 * @param {string} value
 */
export function labelLink(name, value) {
  const others = state().getAll("label").filter((label) => !label.startsWith(`${name}=`));
  return link({ label: [...others, `${name}=${value}`] }, { class: "label" }, `${name}=${value}`);
}

/** For each thing that the page is narrowed to, a link that undoes it. */
export function filterChips() {
  /** @type {(text: string, changes: Changes) => HTMLElement} */
  const chip = (text, changes) => link(changes, { class: "chip", "aria-label": `Remove ${text}` }, text);
  const labels = state().getAll("label");
  return [
    ...["route", "model"].flatMap((key) => state().getAll(key).map((name) => chip(`${key}: ${name}`, { [key]: null }))),
    ...labels.map((label) => chip(label, { label: labels.filter((other) => other !== label) })),
  ];
}
