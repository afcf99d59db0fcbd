// The page that finds the cases that gave an error.
"use strict";

const [MAX_ERRORS, MAX_SIMILAR, MAX_SUBJECTS, MAX_IN_ADDRESS] = [20, 5, 6, 8000];

function subjectLine({ kind, title, href, environments }) {
  return el("p", { class: "row" },
    el("span", {}, el("a", { href }, el("b", {}, title)), kind !== "case" && [" ", el("span", { class: "badge" }, kind)]),
    el("span", { class: "links quiet" }, "on ", environments.map(([name, cell]) => [el("a", { href: cell }, name), " "])));
}

function errorCard({ error, same }) {
  const rest = error.subjects.slice(MAX_SUBJECTS);
  return el("li", {},
    el("p", { class: "row" }, chip(error.style), el("span", { class: "quiet" }, same ? "Same message" : "Similar message")),
    el("p", { class: "message" }, error.message),
    error.subjects.slice(0, MAX_SUBJECTS).map(subjectLine),
    rest.length > 0 && el("details", { class: "folded" }, el("summary", {}, `Show ${rest.length} more`), rest.map(subjectLine)));
}

function reportedCard({ title, href, where, evidence }) {
  return el("li", {}, el("p", { class: "row" }, el("a", { href }, el("b", {}, title)), el("span", { class: "quiet" }, where),
    el("span", { class: `badge ${evidence}` }, evidence === "measured" ? "measured" : "reported, not measured")));
}

(async () => {
  const [field, tally, found] = ["#text", "#tally", "#found"].map((selector) => document.querySelector(selector));
  // The text is kept after the #, which a browser does not send to the host.
  const fromAddress = () => new URLSearchParams(location.hash.slice(1)).get("text");
  field.value = fromAddress() ?? new URLSearchParams(location.search).get("text") ?? field.value;
  const { errors, reported } = await load("errors");
  const match = errorMatcher(errors);

  function search() {
    const text = field.value.trim();
    if (!text) {
      show(tally, `${countOf(errors.length, "distinct error")} in this report.`);
      return found.replaceChildren();
    }
    const { exact = [], similar = [] } = Object.groupBy(match(text), ({ same }) => same ? "exact" : "similar");
    const matches = [...exact, ...similar.slice(0, exact.length ? MAX_SIMILAR : MAX_ERRORS)].slice(0, MAX_ERRORS);
    const listed = new Set(exact.flatMap(({ error }) => error.subjects.map((subject) => subject.href)));
    const known = [...Map.groupBy(matchPatterns(reported, text), (each) => each.href + each.where).values()]
      .map(([first]) => first).filter((each) => each.evidence === "reported" || !listed.has(each.href));
    show(tally, matches.length || known.length ? `${countOf(matches.length + known.length, "result")}.` : "No results.");
    show(found,
      matches.length > 0 && section("Results with this error", el("ul", { class: "cards" }, matches.map(errorCard))),
      known.length > 0 && section("Known failures with this message", el("ul", { class: "cards" }, known.map(reportedCard))),
      !matches.length && !known.length && el("p", { class: "empty" }, "No case gave this error. ",
        el("code", {}, "trtmatrix check MODEL.onnx"), " shows which releases your own model fails on."));
  }

  field.addEventListener("input", () => {
    const text = field.value.slice(-MAX_IN_ADDRESS);
    history.replaceState(null, "", text ? `${location.pathname}#${new URLSearchParams({ text })}` : location.pathname);
    search();
  });
  addEventListener("hashchange", () => {
    field.value = fromAddress() ?? field.value;
    search();
  });
  search();
})();
