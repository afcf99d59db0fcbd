// Shows one cell: cell.html?id=ID, with &side=exporter or target, and &result=before for the result before its change.
"use strict";

const STATUS = {
  "unexpected-failure": "This failure is new: it matches no known failure of the case.",
  "unexpected-pass": "The case expects a failure here, and the cell did not fail.",
  "known-failure": "This is a known failure.",
};
const EXPLANATION = {
  built: "The engine was built, but the host could not run it. Its outputs are unchecked, so this is not a pass.",
  ran: "The outputs could not be checked, so this is not a pass.",
  skipped: "This cell cannot run on the host that tried it. That says nothing about compatibility.",
  error: "A problem on the host stopped the test. That says nothing about compatibility.",
};

function day(timestamp) {
  const date = new Date(timestamp);
  if (Number.isNaN(date.getTime())) return timestamp ?? "";
  return `${date.getUTCDate()} ${date.toLocaleString("en", { month: "short", timeZone: "UTC" })} ${date.getUTCFullYear()}`;
}

function outsideLink([address, name]) {
  return /^https?:\/\//.test(address) && el("a", { href: address, rel: "noreferrer" }, name);
}

function headline(attempt, style, environmentName) {
  if (style.css_class === "model") return attempt.reason === "overflow" ? `The model overflows on ${environmentName}` : "The model cannot run at a size that it declares";
  if (attempt.silent) return `Silently wrong on ${environmentName}`;
  const verb = { fail: "Fails", crash: "Crashes", timeout: "Hangs" }[attempt.outcome];
  if (verb) return `${verb} at ${attempt.stage} on ${environmentName}`;
  return `${{ pass: "Passes", built: "Built, but not run," }[style.css_class] ?? style.word} on ${environmentName}`;
}

function verdictBox(cell, result, attempt, styles) {
  const exporters = attempt === result.export?.verdict;
  const torch = result.export?.versions?.torch;
  const target = result.observed?.version ? `${result.product} ${result.observed.version}` : result.target;
  const environmentName = exporters ? (torch ? `PyTorch ${torch}` : result.exporter ?? "the reference runtime") : target;
  const missing = result.export?.missing_triggers;
  const style = styles[attempt.style];
  const cssClass = missing && style.failed === false ? "absent" : style.css_class;
  const judged = result.judgements?.[exporters ? 0 : 1];
  const links = new Map([judged?.link, ...(style.failed ? cell.links ?? [] : [])].filter(Boolean));
  return el("div", { class: `verdict ${cssClass}` },
    el("h2", { class: "chip" }, headline(attempt, style, environmentName)),
    attempt.message && el("p", { class: "message" }, attempt.message),
    figures(attempt),
    [
      ...(attempt.notes ?? []).map((note) => [note]),
      [EXPLANATION[attempt.outcome], attempt.advice],
      [missing && `The export has no ${missing.join(" or ")}, which triggers this case's bug, so this result does not show a fix.`],
      [result.flaky && "This cell is flaky: repeated attempts gave different verdicts."],
      [result.unconfirmed && !exporters && "This failure was seen once, in a worker that had already run other cells. It has not been reproduced in a new worker."],
      [STATUS[judged?.status], judged?.note],
    ].map((parts) => parts.filter(Boolean).join(" ")).filter(Boolean).map((text) => el("p", {}, text)),
    links.size > 0 && el("p", { class: "links" }, "Upstream: ", [...links].map((link) => [outsideLink(link), " "])));
}

function environment(result) {
  const { observed = {}, export: exported = {} } = result;
  return [
    section("Target", facts([
      ["Name", result.target],
      [result.product, observed.version],
      ["GPU", result.gpu ?? "none"],
      ["Compute capability", observed.compute_capability],
      ["Driver", observed.driver],
      ["FP32 matrix multiplication", observed.uses_tf32 && "computed in TF32"],
      ["Front end", result.frontend],
      ["Settings", result.settings],
      ["The case's settings", result.case_settings],
      ["Image", observed.image],
      ["Image digest", observed.image_digest],
      ...Object.entries(observed.versions ?? {}),
    ])),
    section("Model", facts([
      ["Exporter", result.exporter ?? "none: the model is an ONNX graph"],
      ["Mode", exported.mode],
      ["Opset", result.opset],
      ["IR version", exported.ir_version],
      ["Precision", result.precision],
      ["Operators tested", exported.triggers?.join(", ")],
      ["Data types", exported.types?.join(", ")],
      ...Object.entries(exported.versions ?? {}),
    ])),
  ];
}

function remedySection({ remedies }, styles) {
  return remedies && section("What to do", el("ul", { class: "cards", id: "remedies" }, remedies.map((each) => el("li", {},
    el("p", { class: "row" }, el(each.href ? "a" : "span", { href: each.href }, el("b", {}, each.name)),
      chip(styles[each.style], each.result_href), each.condition && el("b", {}, `on ${each.condition}`)),
    each.description && el("p", {}, prose(each.description)),
    each.command && el("p", { class: "message" }, each.command)))));
}

function commandSection({ command, command_note: note }) {
  const text = el("p", { class: "message", id: "command" }, command);
  const button = el("button", { type: "button", class: "plain", "aria-live": "polite" }, "Copy");
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(text);
    // The clipboard is not available to pages served over plain http. The text is then left selected.
    button.textContent = await (navigator.clipboard?.writeText(command).then(() => "Copied", () => "Selected") ?? "Selected");
  });
  return section("Run this cell again", command && el("div", { class: "command" }, text, button),
    note && el("p", { class: "quiet" }, note));
}

function historySection(cell, styles, address) {
  return section("History",
    el("ol", { class: "timeline" }, cell.history.map(([date, style]) => el("li", {}, chip(styles[style]), el("small", {}, day(date))))),
    cell.before && el("p", {}, el("a", { href: `${address}&result=before` }, "The result before the last change")));
}

function drawCell(page, stored, { styles, shared }, query) {
  const address = `cell.html?id=${query.get("id")}`;
  const cell = { ...stored, ...shared[stored.about] };
  const earlier = query.get("result") === "before" && cell.before;
  const untested = query.get("result") === "untested" && cell.untested;
  const own = earlier || untested || cell.now;
  const result = { ...own, ...shared[own.column], observed: shared[own.observed], export: shared[own.export] };
  const [exported, target] = [result.export?.verdict, result.attempts?.[result.chosen]];
  const exportSucceeded = !exported || styles[exported.style].failed === false;
  // Each side has its own verdict. The requested side comes first. The other side follows if the export failed.
  const exporterFirst = exported && (!target || (query.has("side") ? query.get("side") === "exporter" : !exportSucceeded));
  const [first, second] = exporterFirst ? [exported, target] : [target, exported];
  const others = (result.attempts ?? []).filter((attempt) => attempt !== target);
  const title = `${cell.name} on ${result.target}`;
  const targetLogs = [
    logSection("Log of the target", target, styles),
    others.map((attempt) => logSection(`Log of attempt ${result.attempts.indexOf(attempt) + 1} (${attempt.outcome})`, attempt, styles)),
  ];
  const logs = [targetLogs, logSection("Log of the exporter", exported, styles)];
  const yours = el("section", { class: "yours", "aria-label": "On your release", hidden: "" });
  followRelease((release) => drawNotes(yours, release?.columns.includes(result.key) ? null : release, ...cell.subject));
  document.title = `${printable(title)} · trtmatrix`;
  show(page,
    el("p", { class: "crumbs" },
      el("a", { href: cell.suite ? "operators.html" : "index.html" }, cell.suite ? "Operators" : "Matrix"),
      cell.parent && [" / ", el("a", { href: cell.parent[1] }, cell.parent[0])]),
    el("h1", {}, title),
    el("p", { class: "lead" }, [result.exporter, result.opset && `opset ${result.opset}`, result.precision,
      result.gpu ?? "no GPU", day(first.date)].filter(Boolean).join(" · ")),
    earlier && el("p", { class: "notice" }, "This is an earlier result. ", el("a", { href: address }, "See the newest result.")),
    untested && el("p", { class: "notice" }, "This attempt was not conclusive. ", el("a", { href: address }, "See the last conclusive result.")),
    own === cell.now && cell.untested && el("p", { class: "notice" }, "A later attempt was not conclusive, so this result still applies. ",
      el("a", { href: `${address}&result=untested` }, "See that attempt.")),
    result.observed.unsupported_gpu && el("p", { class: "notice" },
      "NVIDIA does not officially support this release on this GPU. A failure seen only on this GPU may not occur on other GPUs."),
    verdictBox(cell, result, first, styles),
    second && !exportSucceeded && verdictBox(cell, result, second, styles),
    timeline(result, styles),
    own === cell.now && remedySection(cell, styles),
    yours,
    exporterFirst ? logs.reverse() : logs,
    commandSection(cell),
    el("div", { class: "facts" }, environment(result)),
    historySection(cell, styles, address));
}

(async () => {
  const page = document.querySelector("#cell");
  const query = new URLSearchParams(location.search);
  const id = query.get("id") ?? "";
  const shard = /^[0-9a-f]{14}$/.test(id) && await load(`cells-${parseInt(id.slice(0, 4), 16) % page.dataset.shards}`);
  if (shard && shard.cells[id]) drawCell(page, shard.cells[id], shard, query);
  else show(page, el("h1", {}, "No such result"), el("p", { class: "empty" },
    "This report has no result with this address. Choose a cell in the ", el("a", { href: "index.html" }, "matrix"), "."));
})();
