// Filters a grid, and draws its rows as rows.html does.
"use strict";

/** Cells drawn before the browser gets to paint. The rest of a page follows in further frames. */
const CELLS_PER_FRAME = 320;

/** Which rows to keep, from the style and the column group of each cell that is shown. */
const SHOW = {
  failing: (cells) => cells.some(({ style }) => style.failed),
  wrong: (cells) => cells.some(({ style }) => style.is_wrong),
  unexpected: (cells) => cells.some(({ style }) => style.tag === "new" || style.tag === "unexpected"),
  differing(cells) {
    const first = new Map();
    return cells.some(({ style, group }) => {
      if (style.failed === null) return false;
      const verdict = style.failed && `${style.word} ${style.note}`;
      if (!first.has(group)) first.set(group, verdict);
      return first.get(group) !== verdict;
    });
  },
};

/** Return the rows that the choices leave, each with the entry to show in each of `columns`. */
function selectRows(grid, choices, columns) {
  const chosen = grid.facets.map((facet) => choices[facet.key] ?? "");
  const allowed = grid.combinations.map((values) => grid.facets.every((facet, index) =>
    values[index] === chosen[index] || (!facet.breakdown && !(values[index] && chosen[index]))));
  const words = choices.q.toLowerCase().split(/\s+/).filter(Boolean);
  const found = [];
  for (const row of grid.rows) {
    row.text ??= `${row.parent}/${row.name} ${row.title} ${row.badge} ${row.keywords}`.toLowerCase();
    if (!words.every((word) => row.text.includes(word))) continue;
    const picks = columns.map((column) => row.cells[column].find((entry) => allowed[entry[1]]));
    if (!picks.some(Boolean)) continue;
    if (SHOW[choices.show]) {
      const cells = picks.flatMap((entry, index) => entry ? { style: grid.styles[entry[0]], group: grid.groups[columns[index]] } : []);
      if (!SHOW[choices.show](cells)) continue;
    }
    found.push({ row, picks });
  }
  return { found, allowed };
}

function drawStyle(style, tag) {
  return el("td", {}, el("a", { class: `state ${style.css_class}${style.tag === "new" ? " new" : ""}` },
    el("b", {}, style.word),
    tag ? [" ", el("small", {}, style.failed && style.note, " ", el("em", {}, tag))] : style.note && [" ", el("small", {}, style.note)],
    style.extra && [" ", el("small", { class: "extra" }, style.extra)]));
}

function drawCell(grid, entry, others) {
  if (!entry) return el("td", { class: "blank" }, "not run");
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
  const body = table.tBodies[0];
  let grid, view, frame;

  function drawUpTo(limit) {
    const { found, allowed, columns } = view;
    const end = Math.min(limit, found.length, body.rows.length + Math.ceil(CELLS_PER_FRAME / (columns.length || 1)));
    for (let at = body.rows.length; at < end; at++) {
      const { row, picks } = found[at];
      const line = body.appendChild(drawHeading(row, found[at - 1]?.row));
      line.append(...picks.map((entry, index) =>
        drawCell(grid, entry, row.cells[columns[index]].filter((other) => allowed[other[1]]))));
    }
    more.hidden = limit >= found.length;
    if (end < Math.min(limit, found.length)) frame = setTimeout(drawUpTo, 50, limit);
    else table.removeAttribute("aria-busy");
  }

  function select() {
    const choices = Object.fromEntries(new FormData(form));
    const columns = [...grid.groups.keys()].filter((column) => !choices.track || grid.groups[column] === choices.track);
    view = { columns, ...selectRows(grid, choices, columns) };
    return choices;
  }

  function redraw() {
    if (!grid) return;
    const [choices, scrolled] = [select(), scrollY];
    const filtered = Object.values(choices).some(Boolean);
    for (const field of form.elements) field.classList.toggle("chosen", Boolean(field.value));
    for (const heading of table.querySelectorAll("[data-group]")) {
      heading.hidden = Boolean(choices.track) && heading.dataset.group !== choices.track;
    }
    table.classList.toggle("narrowed", grid.facets.some((facet) => choices[facet.key]));
    clearTimeout(frame);
    document.body.style.minHeight = `${scrolled + innerHeight}px`; // Or the page would jump as the table shrinks.
    body.replaceChildren();
    table.style.setProperty("--columns", view.columns.length);
    table.setAttribute("aria-busy", "true");
    fitTable(table.parentElement);
    const total = countOf(grid.rows.length, grid.noun);
    show(tally, filtered ? [`${view.found.length.toLocaleString("en")} of ${total} · `, el("a", { href: location.pathname }, "Clear the filters")] : total);
    drawUpTo(grid.page_rows);
  }

  bindToAddress(form, redraw);
  grid = await load(form.dataset.grid);
  document.querySelector(".pages")?.remove();
  more.addEventListener("click", () => {
    clearTimeout(frame);
    drawUpTo(body.rows.length + grid.page_rows);
  });
  // With no choice made, the rows that came with the page are already the right ones.
  if (Object.values(select()).some(Boolean)) redraw();
  else more.hidden = body.rows.length >= view.found.length;
  form.dataset.ready = "";
}

document.querySelectorAll("[data-grid]").forEach(startGrid);
