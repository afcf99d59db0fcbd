// Filters a grid, and draws its rows as rows.html does.
"use strict";

/** Cells drawn before the browser gets to paint. The rest of a page follows in further frames. */
const CELLS_PER_FRAME = 320;

/** The results that a choice of "Show" looks for. Any exporter, opset, GPU or precision may have one. */
const WANTED = {
  failing: (style) => style.failed,
  yours: (style) => style.failed,
  wrong: (style) => style.is_wrong,
  unexpected: (style) => style.tag === "new" || style.tag === "unexpected",
};

/** Say whether the releases of some group of columns have different verdicts. */
function differs(grid, picks, columns) {
  const first = new Map();
  return picks.some((entry, index) => {
    const [style, group] = [entry && grid.styles[entry[0]], grid.groups[columns[index]]];
    if (!style || style.failed === null) return false;
    const verdict = style.failed && `${style.word} ${style.note}`;
    if (!first.has(group)) first.set(group, verdict);
    return first.get(group) !== verdict;
  });
}

/** PyTorch writes grid_sample where ONNX writes GridSample. */
function searchable(text) {
  return text.toLowerCase().replace(/[_-]/g, "");
}

/** Return the rows that the choices leave, each with the entry to show in each of `columns`. */
function selectRows(grid, choices, columns, release) {
  const chosen = grid.facets.map((facet) => choices[facet.key] ?? "");
  // A row with no exporter holds for any exporter, but its failures are not that exporter's.
  const allowed = grid.combinations.map((values) => grid.facets.every((facet, index) =>
    values[index] === chosen[index] || (!facet.breakdown && !(chosen[index] && (values[index] || choices.show)))));
  const keepsUntested = !choices.show && grid.facets.every((facet, index) => facet.breakdown || !chosen[index]);
  const words = searchable(choices.q).split(/\s+/).filter(Boolean);
  const isYours = choices.show === "yours" && release;
  const isWanted = (entry, column) => entry && WANTED[choices.show]?.(grid.styles[entry[0]])
    && (!isYours || release.columns.includes(grid.columns[column]));
  const found = [];
  for (const row of grid.rows) {
    row.text ??= searchable(`${row.parent}/${row.name} ${row.title} ${row.badge} ${row.keywords}`);
    if (!words.every((word) => row.text.includes(word))) continue;
    const picks = columns.map((column) => {
      const entries = row.cells[column].filter((entry) => allowed[entry[1]]);
      return entries.find((entry) => isWanted(entry, column)) ?? entries[0];
    });
    const notes = release && !release.columns.length ? notesOf(grid, row, release) : [];
    let isKept = picks.some(Boolean) || (keepsUntested && !grid.can_vary);
    if (choices.show === "differing") isKept = differs(grid, picks, columns);
    else if (WANTED[choices.show]) isKept = picks.some((entry, index) => isWanted(entry, columns[index]));
    if (isKept || (isYours && notes.some((note) => note.fails))) found.push({ row, picks, notes });
  }
  return { found, allowed };
}

/** Return what is reported, predicted or documented of a row on a release that was not measured. */
function notesOf(grid, row, release) {
  const [byName, name] = [release[grid.subjects], row.parent || row.name];
  const notes = Object.hasOwn(byName, name) ? byName[name] : [];
  return notes.filter(({ variants }) => !variants.length || variants.includes(row.parent ? row.name : "default"));
}

function drawNote(row, [note]) {
  if (!note) return el("td", { class: "blank" }, "not known");
  return el("td", {}, el("a", { class: `note ${note.evidence}`, href: row.href, title: printable(note.text) },
    note.word, " ", el("small", {}, note.evidence)));
}

function drawStyle(style, tag) {
  return el("td", {}, el("a", { class: `state ${style.css_class}${style.tag === "new" ? " new" : ""}` },
    el("b", {}, style.word),
    tag ? [" ", el("small", {}, style.failed && style.note, " ", el("em", {}, tag))] : style.note && [" ", el("small", {}, style.note)],
    style.extra && [" ", el("small", { class: "extra" }, style.extra)]));
}

function drawCell(grid, entry, others) {
  if (!entry) return el("td", { class: "blank" }, grid.blank);
  const style = grid.styles[entry[0]];
  const depths = (failed) => others.filter((other) => grid.styles[other[0]].failed === failed).map((other) => other[4]);
  const tag = style.tag || (grid.can_vary && Math.min(...depths(true)) <= Math.max(...depths(false)) && "varies");
  const cell = ((style.elements ??= {})[tag] ??= drawStyle(style, tag)).cloneNode(true); // Cloning is faster than building the element again.
  cell.firstChild.href = grid.link + entry[3];
  cell.firstChild.title = printable([...grid.combinations[entry[1]], grid.dates[entry[2]]].filter(Boolean).join(" · "));
  return cell;
}

function drawHeading(row, above) {
  const under = Boolean(row.parent) && row.parent === (above?.parent || above?.name);
  return el("tr", { class: under && "variant" }, el("th", { scope: "row" },
    el("a", { href: row.href }, under ? row.name : row.title),
    row.badge && [" ", el("span", { class: "badge" }, row.badge)],
    !under && row.title !== row.name && [" ", el("small", {}, row.parent && `${row.parent}/`, row.name)]));
}

async function startGrid(form) {
  const [table, tally] = [".grid", "#tally"].map((selector) => document.querySelector(selector));
  const more = table.parentElement.appendChild(el("button", { type: "button", id: "more", hidden: "" }, "Show more"));
  const unmeasured = el("th", { scope: "col", rowspan: 2, class: "side chosen-release" });
  const body = table.tBodies[0];
  let grid, view, frame, release;

  function drawUpTo(limit, atOnce = 0) {
    const { found, allowed, columns } = view;
    const step = Math.max(atOnce, Math.ceil(CELLS_PER_FRAME / (columns.length || 1)));
    const end = Math.min(limit, found.length, body.rows.length + step);
    for (let at = body.rows.length; at < end; at++) {
      const { row, picks, notes } = found[at];
      const line = body.appendChild(drawHeading(row, found[at - 1]?.row));
      if (unmeasured.isConnected) line.append(drawNote(row, notes));
      picks.forEach((entry, index) => {
        const cell = line.appendChild(drawCell(grid, entry, row.cells[columns[index]].filter((other) => allowed[other[1]])));
        if (release?.columns.includes(grid.columns[columns[index]])) cell.classList.add("chosen-release");
      });
    }
    more.hidden = limit >= found.length;
    if (end < Math.min(limit, found.length)) frame = setTimeout(drawUpTo, 50, limit);
    else table.removeAttribute("aria-busy");
  }

  function select() {
    const choices = Object.fromEntries(new FormData(form));
    const columns = [...grid.groups.keys()].filter((column) =>
      choices.track ? ["all", grid.groups[column]].includes(choices.track) : grid.main[column]);
    view = { columns, ...selectRows(grid, choices, columns, release) };
    return choices;
  }

  function drawHeadings() {
    const groups = new Set(view.columns.map((column) => grid.groups[column]));
    for (const heading of table.querySelectorAll("[data-group]")) heading.hidden = !groups.has(heading.dataset.group);
    unmeasured.remove();
    if (release && !release.columns.length) {
      show(unmeasured, el("b", {}, release.name), " ", el("small", {}, "not measured"));
      table.querySelector(".corner").after(unmeasured);
    }
    table.style.setProperty("--columns", view.columns.length + unmeasured.isConnected);
  }

  function redraw() {
    if (!grid) return;
    const [choices, scrolled] = [select(), scrollY];
    const filtered = Object.values(choices).some(Boolean);
    const rowsBefore = history.state?.position?.tables[0].rows ?? 0;
    for (const field of form.elements) field.classList.toggle("chosen", Boolean(field.value));
    drawHeadings();
    table.classList.toggle("narrowed", Boolean(choices.show) || grid.facets.some((facet) => choices[facet.key]));
    clearTimeout(frame);
    document.body.style.minHeight = `${scrolled + innerHeight}px`; // Or the page would jump as the table shrinks.
    body.replaceChildren();
    table.setAttribute("aria-busy", "true");
    fitTable(table.parentElement);
    const total = countOf(grid.rows.length, grid.noun);
    show(tally, filtered ? [`${view.found.length.toLocaleString("en")} of ${total} · `, el("a", { href: location.pathname }, "Clear the filters")] : total);
    drawUpTo(Math.max(grid.page_rows, rowsBefore), rowsBefore);
    restorePosition();
  }

  function follow(chosen) {
    if (!chosen && !release) return;
    release = chosen;
    form.querySelector("[value=yours]").hidden = !release;
    redraw();
    const heading = table.querySelector(".releases .chosen-release:not([hidden])");
    if (heading && !history.state?.position) table.parentElement.scrollLeft = heading.offsetLeft - table.querySelector(".corner").offsetWidth;
  }

  bindToAddress(form, redraw);
  grid = await load(form.dataset.grid);
  document.querySelector(".pages")?.remove();
  more.addEventListener("click", () => {
    clearTimeout(frame);
    drawUpTo(body.rows.length + grid.page_rows);
  });
  // With no choice made, the rows that came with the page are already the right ones.
  if (Object.values(select()).some(Boolean) || history.state?.position) redraw();
  else more.hidden = body.rows.length >= view.found.length;
  if (grid.subjects) followRelease(follow);
  form.dataset.ready = "";
}

document.querySelectorAll("[data-grid]").forEach(startGrid);
