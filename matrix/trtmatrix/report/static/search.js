// The page that finds the cases that gave an error.
"use strict";

const [MAX_SHOWN, MAX_SIMILAR, MAX_IN_ADDRESS] = [12, 5, 8000];

/** Return each case or operator once, with its best stored error and its known failures that have this message. */
function bySubject(matches, rules) {
  const found = new Map();
  const entry = (subject) => found.set(subject.href, found.get(subject.href) ?? { subject, known: new Map() }).get(subject.href);
  for (const rule of rules) entry({ kind: "case", ...rule }).known.set(rule.where + rule.evidence, rule);
  for (const { error, same, score } of matches) {
    for (const subject of error.subjects) {
      const own = entry(subject);
      own.best ??= { error, same, score, environments: new Map() };
      if (same === own.best.same) subject.environments.forEach(([name, cell]) => own.best.environments.has(name) || own.best.environments.set(name, cell));
    }
  }
  const rank = ({ subject, known, best }) => 100 * (known.size > 0) + 10 * (subject.kind === "case" && Boolean(best?.same)) + (best?.score ?? 0);
  return [...found.values()].sort((a, b) => rank(b) - rank(a));
}

function subjectCard({ subject: { kind, name, title, href }, known, best }) {
  const yours = chosenRelease?.[`${kind}s`];
  return el("li", {},
    el("p", { class: "row" }, el("a", { href }, el("b", {}, title)), kind !== "case" && el("span", { class: "badge" }, kind)),
    best && [
      el("p", { class: "row" }, chip(best.error.style),
        el("span", { class: "links quiet" }, "on ", [...best.environments].map(([where, cell]) => [el("a", { href: cell }, where), " "]))),
      el("p", { class: "message" }, best.error.message),
    ],
    [...known.values()].filter(({ evidence }) => evidence === "reported" || !best).map(({ where, evidence }) => el("p", { class: "row" },
      el("span", { class: `badge ${evidence}` }, evidence === "measured" ? "measured" : "reported, not measured"), el("span", { class: "quiet" }, where))),
    kind === "case" && yours && Object.hasOwn(yours, name) && el("div", { class: "row" }, `On ${chosenRelease.name}:`, noteLine(yours[name][0])));
}

function cardList(members) {
  const list = (part) => el("ul", { class: "cards" }, part.map(subjectCard));
  const rest = members.slice(MAX_SHOWN);
  return [list(members.slice(0, MAX_SHOWN)), rest.length > 0 && el("details", { class: "folded" }, el("summary", {}, `Show ${rest.length} more`), list(rest))];
}

(async () => {
  const [field, tally, found] = ["#text", "#tally", "#found"].map((selector) => document.querySelector(selector));
  // The text is kept after the #, which a browser does not send to the host. The history has all of a long text.
  const fromAddress = () => history.state?.text ?? new URLSearchParams(location.hash.slice(1)).get("text");
  field.value = fromAddress() ?? new URLSearchParams(location.search).get("text") ?? field.value;
  const { errors, reported } = await load("errors");
  const match = errorMatcher(errors);

  /** Show the results, and return the lines that matched. */
  function search() {
    const text = field.value.trim();
    const matches = text ? match(text) : [];
    const subjects = bySubject(matches, text ? matchPatterns(reported, text) : []);
    const { exact = [], similar = [] } = Object.groupBy(subjects, ({ known, best }) => known.size || best.same ? "exact" : "similar");
    const alike = similar.slice(0, exact.length ? MAX_SIMILAR : MAX_SHOWN);
    show(tally, !text ? `${countOf(errors.length, "distinct error")} in this report.`
      : subjects.length ? `${countOf(exact.length + alike.length, "result")}.` : "No results.");
    show(found,
      exact.length > 0 && section("With this error", cardList(exact)),
      text && !subjects.length && el("p", { class: "empty" }, "No case gave this error. ",
        el("code", {}, "trtmatrix check MODEL.onnx"), " shows which releases your own model fails on."),
      alike.length > 0 && section("With a similar message", cardList(alike)));
    return [...new Set(matches.map(({ line }) => line))];
  }

  field.addEventListener("input", () => {
    const [lines, whole] = [search(), field.value];
    const text = whole.length > MAX_IN_ADDRESS ? lines.join("\n").slice(0, MAX_IN_ADDRESS) : whole;
    history.replaceState({ text: whole }, "", text ? `${location.pathname}#${new URLSearchParams({ text })}` : location.pathname);
  });
  addEventListener("hashchange", () => {
    field.value = fromAddress() ?? field.value;
    search();
  });
  followRelease(search);
  search();
})();
