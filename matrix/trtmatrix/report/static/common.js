// Helpers that every page's script uses. Text only ever reaches the page through `el`, as text nodes.
"use strict";

const { root: ROOT, edition: EDITION } = document.documentElement.dataset;

/** Make an element. Attributes and children that are null, undefined or false are left out. */
function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const name in attributes) {
    if (attributes[name] != null && attributes[name] !== false) node.setAttribute(name, attributes[name]);
  }
  appendAll(node, children);
  return node;
}

function appendAll(parent, children) {
  for (const child of children) {
    if (Array.isArray(child)) appendAll(parent, child);
    else if (child instanceof Node) parent.append(child);
    else if (child || child === 0) parent.append(printable(String(child)));
  }
}

function printable(text) {
  return text.replace(/\x1b\[[0-9;]*[A-Za-z]/g, "").replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f]/g, "\ufffd");
}

function show(parent, ...children) {
  parent.replaceChildren();
  appendAll(parent, children);
}

const loading = new Map();
const arrivals = new Map();

/** Load one of the site's data files. They are scripts, since a page opened from disk may not fetch. */
function load(name) {
  if (!loading.has(name)) {
    loading.set(name, new Promise((resolve) => {
      arrivals.set(name, resolve);
      const script = el("script", { src: `${ROOT}data/${name}.js?${EDITION}` });
      script.onerror = () => document.querySelector("main").prepend(
        el("p", { class: "notice", role: "alert" }, `data/${name}.js did not load. Reload, or copy the whole site folder.`));
      document.head.append(script);
    }));
  }
  return loading.get(name);
}

/** Called by each data file. */
function provide(name, json) {
  arrivals.get(name)(JSON.parse(json));
}

/** Fill a form from the address, keep the address in step with it, and call `changed` when it changes. */
function bindToAddress(form, changed, { always = false } = {}) {
  const fields = [...form.elements].filter((field) => field.name);
  const given = new URLSearchParams(location.search);
  for (const field of fields.filter((each) => given.has(each.name))) {
    const [wanted, options] = [given.get(field.name), [...field.options ?? []]];
    // A target's name stands for its first column.
    const option = options.find((each) => each.value === wanted) ?? options.find((each) => each.dataset.name === wanted);
    // A link may name a value that the results no longer have. The page must not show another value's results instead.
    if (field.options && !option) field.append(el("option", { value: wanted, "data-missing": "" }, wanted));
    field.value = option?.value ?? wanted;
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const query = new URLSearchParams(fields.filter((each) => always || each.value).map((each) => [each.name, each.value]));
    history.replaceState(null, "", `${location.pathname}${query.size ? "?" : ""}${query}`);
    changed();
  });
}

function countOf(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** Three significant digits, in the shortest form. */
function figure(value) {
  if (typeof value !== "number") return String(value);
  const size = Math.abs(value);
  return size && (size < 1e-3 || size >= 1e6) ? value.toExponential(1) : String(Number(value.toPrecision(3)));
}

function chip(style, href) {
  const text = style.failed && style.note ? `${style.word} at ${style.note}` : style.word;
  return el(href ? "a" : "span", { class: `chip ${style.css_class}`, href }, text);
}

/** Mark the text between backticks as code. */
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => index % 2 ? el("code", {}, part) : part);
}

function section(title, ...children) {
  return el("section", {}, el("h2", {}, title), ...children);
}

// The pasted text goes after the #, which a browser does not send to the host.
document.querySelector(".ask-error")?.addEventListener("submit", (event) => {
  event.preventDefault();
  location.href = `search.html#${new URLSearchParams({ text: event.target.elements.text.value })}`;
});
