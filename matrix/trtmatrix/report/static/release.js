// The visitor's release. It is chosen in the header, kept in the browser, and may be given as ?release= in a link.
"use strict";

const STORAGE_KEY = "trtmatrix-release";
const EVIDENCE = { predicted: "predicted", reported: "reported, not measured", documented: "documented, not measured" };

/** The data of the chosen release, or null. */
let chosenRelease = null;
const releaseListeners = [];

/** Call `changed` with the chosen release, now and whenever it changes. */
function followRelease(changed) {
  releaseListeners.push(changed);
  if (chosenRelease) changed(chosenRelease);
}

/** A browser may refuse storage. The choice then lasts for this page only. */
function stored(value) {
  try {
    if (value !== undefined) localStorage.setItem(STORAGE_KEY, value);
    return localStorage.getItem(STORAGE_KEY);
  } catch {
    return null;
  }
}

function siteLink(href) {
  return /^https?:\/\//.test(href) ? href : ROOT + href;
}

function noteLine({ evidence, word, text, href, style, variants }) {
  const variant = variants.some((name) => name !== "default") && el("code", {}, variants.join(", "));
  if (style) return el("p", { class: "row" }, chip(style, href && siteLink(href)), variant, el("span", { class: "quiet" }, text));
  return el("p", { class: "row" }, el("span", { class: `badge ${evidence}` }, EVIDENCE[evidence]), el("b", {}, word), variant,
    el("span", { class: "statement" }, prose(text)), href && el("a", { href: siteLink(href), rel: "noreferrer" }, "Source"));
}

/** Fill `box` with what is known of one case or operator on the release. `kind` is "cases" or "operators". */
function drawNotes(box, release, kind, name) {
  box.hidden = !release;
  if (!release) return;
  const notes = Object.hasOwn(release[kind], name) ? release[kind][name] : [];
  show(box, el("h2", {}, "On ", el("a", { href: ROOT + release.href }, release.name)),
    !notes.some((note) => note.style) && el("p", { class: "quiet" }, notes.length ? "It was not measured there." : "It was not measured there, and nothing is reported. It may still fail."),
    notes.map(noteLine));
}

function drawBanner(release) {
  const banner = document.querySelector("#release-banner");
  banner.hidden = !release || Boolean(document.querySelector("[data-release-page]"));
  if (!release) return;
  const measured = release.columns.length > 0;
  banner.classList.toggle("unmeasured", !measured);
  show(banner, el("b", {}, release.name),
    measured ? " was measured. " : " was not measured, so no coloured result on this page is about it. ",
    el("a", { href: ROOT + release.href }, measured ? "What fails on it" : `What is reported${release.contributed ? ", contributed" : ""} and documented`));
}

followRelease(drawBanner);
followRelease((release) => {
  for (const box of document.querySelectorAll(".yours[data-kind]")) drawNotes(box, release, box.dataset.kind, box.dataset.name);
  for (const part of document.querySelectorAll("[data-column]")) {
    part.classList.toggle("chosen-release", Boolean(release?.columns.includes(part.dataset.column)));
  }
});

(async () => {
  const select = document.querySelector("#release");
  const { options, targets } = await load("releases");
  for (const [group, members] of Map.groupBy(options, (option) => option[0])) {
    select.append(el("optgroup", { label: group }, members.map(([, value, text, release]) => el("option", { value, "data-release": release }, text))));
  }

  async function announce() {
    const key = select.selectedOptions[0]?.dataset.release;
    const release = key ? await load(`release-${key}`) : null;
    if (key !== select.selectedOptions[0]?.dataset.release) return;
    chosenRelease = release;
    releaseListeners.forEach((changed) => changed(release));
    select.dataset.ready = "";
  }

  const isListed = (value) => options.some((option) => option[1] === value);
  const choose = (value) => { select.value = isListed(value) ? value : ""; };
  const name = new URLSearchParams(location.search).get("release");
  const linked = [name, targets[name]].find(isListed);
  choose(linked ?? stored());
  if (linked) stored(linked);
  else if (name) document.querySelector("main").prepend(el("p", { class: "notice" }, `This report knows no release named ${name}. Choose yours at the top.`));
  select.addEventListener("input", () => {
    stored(select.value);
    const address = new URL(location);
    address.searchParams.delete("release");
    history.replaceState(history.state, "", address);
    const key = select.selectedOptions[0].dataset.release;
    if (key && document.querySelector("[data-release-page], .releases-list")) location.href = `${ROOT}releases/${key}.html`;
    else announce();
  });
  // Going back may show a page as it was left, from before the choice changed.
  addEventListener("pageshow", (event) => {
    if (event.persisted) choose(stored() ?? select.value);
    if (event.persisted) announce();
  });
  announce();
})();
