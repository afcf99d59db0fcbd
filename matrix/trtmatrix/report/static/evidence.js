// The parts of cell.html that show an attempt's stages, measurements and log.
"use strict";

const EXPORTER_STAGES = ["export", "verify"];
const TARGET_STAGES = ["parse", "build", "load", "run", "compare"];

function duration(seconds) {
  if (typeof seconds !== "number") return "done";
  return seconds < 1 ? `${Math.max(Math.round(seconds * 1000), 1)} ms` : `${figure(seconds)} s`;
}

function stageItems(stages, attempt, styles) {
  const last = attempt ? stages.indexOf(attempt.stage) : -1;
  return stages.map((stage, index) => {
    const time = duration(attempt?.seconds?.[stage]);
    const style = attempt && styles[attempt.style];
    let [cssClass, note] = index <= last ? ["pass", time] : ["none", "not reached"];
    if (index === last && style.failed !== false) [cssClass, note] = [style.css_class, style.word.toLowerCase()];
    else if (index === last && attempt.outcome === "ran" && stage === stages.at(-1)) [cssClass, note] = ["ran", "no reference"];
    return el("li", { class: cssClass }, el("b", {}, stage), " ", el("small", {}, note));
  });
}

function timeline(result, styles) {
  return el("ol", { class: "stages", "aria-label": "Stages" },
    result.exporter && stageItems(EXPORTER_STAGES, result.export?.verdict, styles),
    stageItems(TARGET_STAGES, result.attempts?.[result.chosen], styles));
}

/** A list of the pairs that have a value. False if no pair has one. */
function facts(pairs) {
  const rows = pairs.filter(([, value]) => value || value === 0);
  return rows.length > 0 && el("dl", {}, rows.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))));
}

function figures(attempt) {
  const known = (value) => value != null && figure(value);
  const percent = typeof attempt.error === "number" && attempt.error >= 0.01 && ` (${figure(attempt.error * 100)}%)`;
  const latency = attempt.latency;
  return facts([
    ["Node", attempt.node],
    ["Operator", attempt.operator],
    ["Unsupported", attempt.unsupported?.join(", ")],
    ["Signal", attempt.signal],
    ["Relative error", attempt.error != null && [figure(attempt.error), percent, " of the channel's scale"]],
    ["Tolerance", known(attempt.tolerance)],
    ["Largest difference", known(attempt.max_abs)],
    ...(attempt.outputs ?? []).slice(0, 20).map((output) => [`Output ${output.name}`,
      output.message ?? (output.max_abs ? `uses ${figure(output.allowance_used * 100)}% of its tolerance` : "equals the reference")]),
    ["Engine precision", attempt.precision_built],
    ["Latency", latency && `${figure(latency.median)} ms (quartiles ${figure(latency.low)} to ${figure(latency.high)}, ${countOf(latency.samples, "sample")})`],
  ]);
}

const ERROR_LINE = /\[[EF]\]|\berror\b|error:|assert|fatal|traceback/i;

/** A message may join several lines of the log. Its start names the cause, and its end is often advice. */
const WORDS_OF_CAUSE = 12;

/** Return the index of the line that names the cause: the first with most of the message's words, or else the last error. */
function relevantLine(lines, attempt) {
  const words = (attempt.message ?? "").match(/\w+/g)?.slice(0, WORDS_OF_CAUSE) ?? [];
  let [best, most] = [-1, words.length * 0.6];
  lines.forEach((line, index) => {
    const found = words.filter((word) => line.includes(word)).length;
    if (found > most) [best, most] = [index, found];
  });
  return best >= 0 ? best : lines.findLastIndex((line) => ERROR_LINE.test(line));
}

/** Return a section that fills with the attempt's log, scrolled to the cause. */
function logSection(title, attempt, styles) {
  if (!attempt?.log) return null;
  const frame = el("pre", { class: "log", tabindex: 0, role: "group", "aria-label": title });
  load(`logs-${attempt.log[0]}`).then((logs) => {
    const lines = logs[attempt.log[1]].trimEnd().split("\n");
    const succeeded = styles[attempt.style].failed === false;
    const cause = succeeded ? -1 : relevantLine(lines, attempt);
    lines.forEach((line, index) =>
      frame.append(el(index === cause ? "mark" : "span", { class: ERROR_LINE.test(line) && "bad" }, line)));
    if (!succeeded) frame.scrollTop = cause < 0 ? frame.scrollHeight : frame.children[cause].offsetTop - frame.clientHeight / 3;
  });
  return section(title, frame);
}
