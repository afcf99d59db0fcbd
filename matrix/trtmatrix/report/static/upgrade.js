// Joins the results of two targets. upgrade_data.py has already compared each pair of verdicts.
"use strict";

const NOTES = { unknown: "One target failed at a stage that the other target did not reach or check." };

async function loadColumn(index) {
  return (await load(`column-${index}`)).map(([name, conditions, gpu, id, state, failure, latency, slower, suite]) =>
    ({ name, conditions, gpu, id, state, cause: failure?.[0], message: failure?.[1], kindOfCause: failure?.[2], operator: failure?.[3], latency, slower, suite }));
}

/** Pair each result of one target with the other target's result for the same export, on the same GPU if there is one. */
function join(oldCells, newCells, table, newIndex) {
  const key = (cell) => `${cell.name}\n${cell.conditions}`;
  const [byOld, byNew] = [Map.groupBy(oldCells, key), Map.groupBy(newCells, key)];
  const pairs = [];
  for (const [name, members] of byOld) {
    const others = byNew.get(name) ?? [];
    const alike = members.flatMap((old) => others.filter((now) => now.gpu === old.gpu).map((now) => [old, now]));
    for (const [old, now] of alike.length || !others.length ? alike : [[members[0], others[0]]]) {
      const sameCause = old.kindOfCause === now.kindOfCause && (old.operator || now.operator) === (now.operator || old.operator);
      const slower = old.gpu === now.gpu && old.slower.includes(newIndex);
      const kind = table.effects[table.shifts[old.state][now.state]][Number(sameCause)][Number(slower)];
      pairs.push({ kind, old, now });
    }
  }
  const onlyIn = (own, other) => [...own].filter(([name]) => !other.has(name)).map(([, [cell]]) => cell);
  return { pairs, unpaired: [onlyIn(byOld, byNew), onlyIn(byNew, byOld)] };
}

function pairLine({ kind, old, now }, styles) {
  const href = (cell) => `cell.html?id=${cell.id}&side=target`;
  const where = [old.conditions, old.gpu !== now.gpu && `${old.gpu} → ${now.gpu}`].filter(Boolean).join(" · ");
  return el("li", {},
    el("span", {}, el("a", { href: href(now) }, now.name), " ", el("span", { class: "quiet" }, where)),
    el("span", {}, kind === "slower"
      ? `${figure(old.latency)} ms → ${figure(now.latency)} ms (+${Math.round((now.latency / old.latency - 1) * 100)}%)`
      : [chip(styles[old.state], href(old)), " → ", chip(styles[now.state], href(now))]));
}

/** One item for all the pairs with one cause. Its lines are built when it is first opened. */
function causeItem(pairs, styles, open) {
  const { kind, old, now } = pairs[0];
  const failed = now.cause == null ? old : now;
  // A case's name stands for its variants, so that more cases can be named.
  const all = new Set(pairs.map((pair) => pair.now.name));
  const names = [...all].filter((name) => !all.has(name.slice(0, name.lastIndexOf("/"))) || !name.includes("/"));
  const shown = now.suite ? 2 : 4;
  const message = styles[failed.state].css_class === "wrong" && names.length > 1 ? "wrong output, with no error reported" : failed.message;
  const lines = el("ul", { class: "lines" });
  const item = el("details", { open },
    el("summary", {},
      chip(kind === "slower" ? { css_class: "timeout", word: "Slower" } : kind === "fixed" ? styles[now.state] : styles[failed.state]),
      el("span", { class: "what" }, el("b", {}, names.slice(0, shown).join(", "), names.length > shown && ` and ${names.length - shown} more`),
        " ", message && el("code", {}, kind === "fixed" && "was: ", message)),
      el("span", { class: "quiet" }, countOf(pairs.length, "cell"))),
    lines);
  const fill = () => lines.hasChildNodes() || pairs.forEach((pair) => lines.append(pairLine(pair, styles)));
  if (open) fill();
  item.addEventListener("toggle", fill);
  return el("li", {}, item);
}

function shiftSection([kind, title], pairs, styles) {
  if (!pairs) return null;
  const note = NOTES[kind];
  // The cases come before ONNX's tests, which are many more and say less about real models.
  const groups = [...Map.groupBy(pairs.sort((a, b) => a.now.suite - b.now.suite),
    ({ old, now }) => `${now.cause ?? old.cause} ${kind === "fixed" && now.state}`).values()]
    .sort((a, b) => a[0].now.suite - b[0].now.suite || b.length - a.length);
  const list = el("div", { class: "panel" }, el("ul", { class: "changes shifts" },
    groups.map((group) => causeItem(group, styles, ["breaks", "slower"].includes(kind) && pairs.length <= 6))));
  const folded = kind === "fails-on-both";
  return el("section", { id: kind }, el("h2", {}, `${title} (${pairs.length.toLocaleString("en")})`),
    note && el("p", { class: "quiet" }, note),
    folded ? el("details", { class: "folded" }, el("summary", {}, `Show ${countOf(groups.length, "cause")}`), list) : list);
}

/** List the cells that only one target tested: one item for the cases, and one for the suites, of each target. */
function leftOutSection(unpaired, names, styles) {
  const items = unpaired.flatMap((cells, side) => [...Map.groupBy(cells, (cell) => cell.suite)].sort(([a], [b]) => a - b).map(([suite, own]) => {
    const lines = el("ul", { class: "lines" });
    const failing = own.filter((cell) => styles[cell.state].failed).length;
    const item = el("details", {}, el("summary", {}, el("b", {}, suite ? "Operator tests" : "Cases"),
      el("span", { class: "what" }, `Only on ${names[side]}, where ${failing.toLocaleString("en")} fail`), el("span", { class: "quiet" }, countOf(own.length, "cell"))), lines);
    item.addEventListener("toggle", () => show(lines, own.toSorted((a, b) => a.name.localeCompare(b.name)).map((cell) => el("li", {},
      el("span", {}, cell.name, " ", el("span", { class: "quiet" }, cell.conditions)), chip(styles[cell.state], `cell.html?id=${cell.id}&side=target`)))), { once: true });
    return el("li", {}, item);
  }));
  return items.length > 0 && el("section", { id: "left-out" }, el("h2", {}, `Not compared (${unpaired.flat().length.toLocaleString("en")})`),
    el("p", { class: "quiet" }, "Only one of the targets has a result for these exports."),
    el("div", { class: "panel" }, el("ul", { class: "changes shifts" }, items)));
}

function conclude(answer, pairs, byKind, [from, to]) {
  const compared = pairs.length;
  const timed = pairs.some(({ old, now }) => old.latency && now.latency && old.gpu === now.gpu);
  const total = (kind) => byKind.get(kind)?.length ?? 0;
  const counts = `Fixed: ${total("fixed")}. ${timed ? `Slower: ${total("slower")}.` : "Speed was not compared."}`;
  let [cssClass, lead, rest] = ["pass", "Nothing breaks", ` in the ${countOf(compared, "cell")} run on both ${from} and ${to}. ${counts}`];
  if (!compared) [cssClass, lead, rest] = ["skipped", "Cannot tell.", ` No export was tested on both ${from} and ${to}.`];
  else if (total("breaks")) {
    [cssClass, lead] = ["fail", `${countOf(total("breaks"), "cell")} of ${compared.toLocaleString("en")} break${total("breaks") === 1 ? "s" : ""}`];
    rest = ` from ${from} to ${to}. ${counts}`;
  } else if (total("unchecked") || total("unknown")) [cssClass, lead] = ["built", "No breakage found"];
  answer.className = `answer ${cssClass}`;
  show(answer, el("b", {}, lead), rest);
}

async function compareTargets(form) {
  const [answer, shifts] = ["#answer", "#shifts"].map((selector) => document.querySelector(selector));
  const chosen = () => [form.elements.from, form.elements.to].map((field) => field.selectedOptions[0]);
  const [from, to] = chosen();
  const missing = [from, to].find((option) => "missing" in option.dataset);
  if (missing || from.value === to.value) {
    answer.className = "answer skipped";
    show(answer, missing ? `This report has no results from ${missing.value}.` : "Choose two different targets.");
    shifts.replaceChildren();
    return;
  }
  const [table, oldCells, newCells] = await Promise.all([load("upgrade"), loadColumn(from.index), loadColumn(to.index)]);
  if (chosen()[0] !== from || chosen()[1] !== to) return;
  const { pairs, unpaired } = join(oldCells, newCells, table, to.index);
  const byKind = Map.groupBy(pairs, (pair) => pair.kind);
  const unchecked = byKind.get("unchecked")?.length;
  const names = [from, to].map((option) => from.dataset.name === to.dataset.name ? option.value : option.dataset.name);
  const leftOut = unpaired.flat().length;
  conclude(answer, pairs, byKind, names);
  show(shifts,
    el("p", { class: "footnote" }, [
      byKind.has("holds") && `Passed on both targets: ${countOf(byKind.get("holds").length, "cell")}.`,
      unchecked && `Built on both targets, with outputs unchecked on at least one: ${countOf(unchecked, "cell")}.`,
      leftOut && `Not compared, and listed at the end: ${countOf(leftOut, "cell")}.`,
      pairs.length > 0 && from.parentElement.label !== to.parentElement.label && "The two targets differ in product or settings as well as in release.",
      pairs.some(({ old, now }) => old.gpu !== now.gpu) && "Some results come from different GPUs.",
    ].filter(Boolean).join(" ")),
    table.sections.map((each) => shiftSection(each, byKind.get(each[0]), table.styles)),
    leftOutSection(unpaired, names, table.styles));
}

document.querySelectorAll("#pair").forEach((form) => {
  bindToAddress(form, () => compareTargets(form), { always: true });
  form.querySelector("#swap").addEventListener("click", () => {
    const { from, to } = form.elements;
    [from.value, to.value] = [to.value, from.value];
    form.dispatchEvent(new Event("input"));
  });
  // Unless the address names the targets, the upgrade starts at the visitor's release.
  followRelease((release) => {
    const { from, to } = form.elements;
    if (!release?.columns.length || new URLSearchParams(location.search).has("from")) return;
    from.value = release.columns[0];
    const later = from.selectedOptions[0].parentElement.lastElementChild;
    const other = later.selected ? [...from.options].findLast((option) => "main" in option.dataset && !option.selected) : later;
    to.value = other?.value ?? to.value;
    compareTargets(form);
  });
  compareTargets(form);
});
