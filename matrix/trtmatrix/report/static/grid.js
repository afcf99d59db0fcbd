// Filters a grid, and draws its rows as rows.html does.
"use strict";

/** Cells drawn before the browser gets to paint. The rest of a page follows in further frames. */
const CELLS_A_FRAME = 320;

/** Which rows to keep, from the look and the track of each cell that is shown. */
const SHOW = {
  failing: (cells) => cells.some(({ look }) => look.failed),
  wrong: (cells) => cells.some(({ look }) => look.word === "Wrong"),
  unexpected: (cells) => cells.some(({ look }) => look.tag === "new" || look.tag === "unexpected"),
  differing(cells) {
    const first = new Map();
    return cells.some(({ look, track }) => {
      if (look.failed === null) return false;
      const answer = look.failed && `${look.word} ${look.note}`;
      if (!first.has(track)) first.set(track, answer);
      return first.get(track) !== answer;
    });
  },
};

/** Return the rows that the choices leave, each with the entry to show in each of `columns`. */
function selectRows(grid, choices, columns) {
  const chosen = grid.facets.map((facet) => choices[facet.key] ?? "");
  const allowed = grid.combinations.map((values) => grid.facets.every((facet, place) =>
    values[place] === chosen[place] || (!facet.breakdown && !(values[place] && chosen[place]))));
  const words = choices.q.toLowerCase().split(/\s+/).filter(Boolean);
  const found = [];
  for (const row of grid.rows) {
    row.text ??= `${row.parent}/${row.name} ${row.title} ${row.badge} ${row.keywords}`.toLowerCase();
    if (!words.every((word) => row.text.includes(word))) continue;
    const picks = columns.map((column) => row.slots[column].find((entry) => allowed[entry[1]]));
    if (!picks.some(Boolean)) continue;
    if (SHOW[choices.show]) {
      const cells = picks.flatMap((entry, place) => entry ? { look: grid.looks[entry[0]], track: grid.tracks[columns[place]] } : []);
      if (!SHOW[choices.show](cells)) continue;
    }
    found.push({ row, picks });
  }
  return { found, allowed };
}

function drawFace(look, tag) {
  return el("td", {}, el("a", { class: `state ${look.tone}${look.tag === "new" ? " new" : ""}` },
    el("b", {}, look.word),
    tag ? [" ", el("small", {}, look.failed && look.note, " ", el("em", {}, tag))] : look.note && [" ", el("small", {}, look.note)],
    look.extra && [" ", el("small", { class: "extra" }, look.extra)]));
}

function drawCell(grid, entry, others) {
  if (!entry) return el("td", { class: "blank" }, "not run");
  const look = grid.looks[entry[0]];
  const sides = others.map((other) => grid.looks[other[0]].failed);
  const tag = look.tag || (grid.can_vary && sides.includes(true) && sides.includes(false) && "varies");
  const cell = ((look.faces ??= {})[tag] ??= drawFace(look, tag)).cloneNode(true); // A copy is quicker than a new one.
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
    const end = Math.min(limit, found.length, body.rows.length + Math.ceil(CELLS_A_FRAME / (columns.length || 1)));
    for (let at = body.rows.length; at < end; at++) {
      const { row, picks } = found[at];
      const line = body.appendChild(drawHeading(row, found[at - 1]?.row));
      line.append(...picks.map((entry, place) =>
        drawCell(grid, entry, row.slots[columns[place]].filter((other) => allowed[other[1]]))));
    }
    more.hidden = limit >= found.length;
    if (end < Math.min(limit, found.length)) frame = setTimeout(drawUpTo, 50, limit);
    else table.removeAttribute("aria-busy");
  }

  function select() {
    const choices = Object.fromEntries(new FormData(form));
    const columns = [...grid.tracks.keys()].filter((column) => !choices.track || grid.tracks[column] === choices.track);
    view = { columns, ...selectRows(grid, choices, columns) };
    return choices;
  }

  function redraw() {
    if (!grid) return;
    const [choices, scrolled] = [select(), scrollY];
    const filtered = Object.values(choices).some(Boolean);
    for (const field of form.elements) field.classList.toggle("chosen", Boolean(field.value));
    for (const heading of table.querySelectorAll("[data-track]")) {
      heading.hidden = Boolean(choices.track) && heading.dataset.track !== choices.track;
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
