// Shows one cell: cell.html?id=ID, with &side=exporter or target, and &result=before for the result before its change.
"use strict";

const STATUS = {
  "unexpected-failure": "No known failure of this case matches it, so it is new.",
  "unexpected-pass": "A failure was expected here, and it did not happen.",
  "known-failure": "This is a known failure.",
};
const EXPLANATION = {
  built: "The engine was built, but this host cannot run it. Its numbers are unchecked, so this is not a pass.",
  ran: "It ran, but its numbers could not be checked, so this is not a pass.",
  skipped: "This cell cannot exist on the host that tried it. That says nothing about compatibility.",
  error: "The host broke. That says nothing about compatibility.",
};

function day(timestamp) {
  const date = new Date(timestamp);
  if (Number.isNaN(date.getTime())) return timestamp ?? "";
  return `${date.getUTCDate()} ${date.toLocaleString("en", { month: "short", timeZone: "UTC" })} ${date.getUTCFullYear()}`;
}

function outsideLink([address, name]) {
  return /^https?:\/\//.test(address) && el("a", { href: address, rel: "noreferrer" }, name);
}

function headline(attempt, look, who) {
  if (look.tone === "model") return attempt.reason === "overflow" ? `The model overflows on ${who}` : "The model cannot run at a size that it declares";
  if (attempt.silent) return `Silently wrong on ${who}`;
  const verb = { fail: "Fails", crash: "Crashes", timeout: "Hangs" }[attempt.outcome];
  if (verb) return `${verb} at ${attempt.stage} on ${who}`;
  return `${{ Pass: "Passes", Built: "Built, but not run," }[look.word] ?? look.word} on ${who}`;
}

function verdictBox(cell, result, attempt, looks) {
  const exporters = attempt === result.export?.verdict;
  const torch = result.export?.versions?.torch;
  const target = result.observed?.version ? `${result.product} ${result.observed.version}` : result.target;
  const who = exporters ? (torch ? `PyTorch ${torch}` : result.exporter ?? "the reference runtime") : target;
  const missing = result.export?.missing_triggers;
  const look = looks[attempt.look];
  const tone = missing && look.failed === false ? "absent" : look.tone;
  const judged = result.judgements?.[exporters ? 0 : 1];
  const links = new Map([judged?.link, ...(look.failed ? cell.links ?? [] : [])].filter(Boolean));
  return el("div", { class: `verdict ${tone}` },
    el("h2", { class: "chip" }, headline(attempt, look, who)),
    attempt.message && el("p", { class: "message" }, attempt.message),
    figures(attempt),
    [
      ...(attempt.notes ?? []).map((note) => [note]),
      [EXPLANATION[attempt.outcome], attempt.advice],
      [missing && `The export has no ${missing.join(" or ")}, which carries this case's bug. So this is no evidence of a fix.`],
      [result.flaky && "Its attempts disagreed, so it is flaky."],
      [result.unconfirmed && !exporters && "This was seen once, in a worker that had served other cells. No fresh worker has confirmed it."],
      [STATUS[judged?.status], judged?.note],
    ].map((parts) => parts.filter(Boolean).join(" ")).filter(Boolean).map((text) => el("p", {}, text)),
    links.size > 0 && el("p", { class: "places" }, "Upstream: ", [...links].map((link) => [outsideLink(link), " "])));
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
      ["FP32 products", observed.uses_tf32 && "computed in TF32"],
      ["Front end", result.frontend],
      ["Settings", result.settings],
      ["The case's settings", result.case_settings],
      ["Image", observed.image],
      ["Image digest", observed.image_digest],
      ...Object.entries(observed.versions ?? {}),
    ])),
    section("Model", facts([
      ["Exporter", result.exporter ?? "none: it is an ONNX graph"],
      ["Mode", exported.mode],
      ["Opset", result.opset],
      ["IR version", exported.ir_version],
      ["Precision", result.precision],
      ["About", exported.triggers?.join(", ")],
      ["Types", exported.types?.join(", ")],
      ...Object.entries(exported.versions ?? {}),
    ])),
  ];
}

function commandSection(command) {
  const text = el("p", { class: "message", id: "command" }, command);
  const button = el("button", { type: "button", class: "plain", "aria-live": "polite" }, "Copy");
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(text);
    // The clipboard is closed to pages served over plain http. The text is then left selected.
    button.textContent = await (navigator.clipboard?.writeText(command).then(() => "Copied", () => "Selected") ?? "Selected");
  });
  return section("Run it again", el("div", { class: "command" }, text, button));
}

function historySection(cell, looks, address) {
  return section("History",
    el("ol", { class: "timeline" }, cell.history.map(([date, look]) => el("li", {}, chip(looks[look]), el("small", {}, day(date))))),
    cell.before && el("p", {}, el("a", { href: `${address}&result=before` }, "The result before its last change")));
}

function drawCell(page, stored, { looks, shared }, query) {
  const address = `cell.html?id=${query.get("id")}`;
  const cell = { ...stored, ...shared[stored.about] };
  const earlier = query.get("result") === "before" && cell.before;
  const untested = query.get("result") === "untested" && cell.untested;
  const own = earlier || untested || cell.now;
  const result = { ...own, ...shared[own.place], observed: shared[own.observed], export: shared[own.export] };
  const [exported, target] = [result.export?.verdict, result.attempts?.[result.chosen]];
  const exportWentWell = !exported || looks[exported.look].failed === false;
  // Each side has its own verdict. The one that was asked for comes first, and the other follows if it matters.
  const exporterFirst = exported && (!target || (query.has("side") ? query.get("side") === "exporter" : !exportWentWell));
  const [first, second] = exporterFirst ? [exported, target] : [target, exported];
  const others = (result.attempts ?? []).filter((attempt) => attempt !== target);
  const title = `${cell.name} on ${result.target}`;
  const targetLogs = [
    logSection("Log of the target", target, looks),
    others.map((attempt) => logSection(`Log of attempt ${result.attempts.indexOf(attempt) + 1} (${attempt.outcome})`, attempt, looks)),
  ];
  const logs = [targetLogs, logSection("Log of the exporter", exported, looks)];
  document.title = `${printable(title)} · trtmatrix`;
  show(page,
    el("p", { class: "crumbs" },
      el("a", { href: cell.suite ? "operators.html" : "index.html" }, cell.suite ? "Operators" : "Matrix"),
      cell.home && [" / ", el("a", { href: cell.home[1] }, cell.home[0])]),
    el("h1", {}, title),
    el("p", { class: "lead" }, [result.exporter, result.opset && `opset ${result.opset}`, result.precision,
      result.gpu ?? "no GPU", day(first.date)].filter(Boolean).join(" · ")),
    earlier && el("p", { class: "notice" }, "This is an earlier result. ", el("a", { href: address }, "See the newest.")),
    untested && el("p", { class: "notice" }, "This attempt tested nothing. ", el("a", { href: address }, "See the last conclusive result.")),
    own === cell.now && cell.untested && el("p", { class: "notice" }, "A later attempt tested nothing, so this result still applies. ",
      el("a", { href: `${address}&result=untested` }, "See that attempt.")),
    result.observed.unsupported_gpu && el("p", { class: "notice" },
      "NVIDIA does not officially support this release on this GPU. A fault seen only here may not occur on other GPUs."),
    verdictBox(cell, result, first, looks),
    second && !exportWentWell && verdictBox(cell, result, second, looks),
    timeline(result, looks),
    exporterFirst ? logs.reverse() : logs,
    commandSection(cell.command),
    el("div", { class: "facts" }, environment(result)),
    historySection(cell, looks, address));
}

(async () => {
  const page = document.querySelector("#cell");
  const query = new URLSearchParams(location.search);
  const id = query.get("id") ?? "";
  const shard = /^[0-9a-f]{14}$/.test(id) && await load(`cells-${parseInt(id.slice(0, 4), 16) % page.dataset.shards}`);
  if (shard && shard.cells[id]) drawCell(page, shard.cells[id], shard, query);
  else show(page, el("h1", {}, "No such result"), el("p", { class: "empty" },
    "This address names no result in this report. Choose one in the ", el("a", { href: "index.html" }, "matrix"), "."));
})();
