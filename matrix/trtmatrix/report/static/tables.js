// Scrolling and the keyboard, for every table of releases.
"use strict";

/** Let a table that is narrow enough scroll with the page. Otherwise it scrolls in its own frame. */
function fitTable(scroller) {
  const room = Math.max(scroller.offsetWidth - (scroller.classList.contains("fits") ? 0 : 16), 0);
  const fits = parseFloat(getComputedStyle(scroller.firstElementChild).minWidth) <= room;
  scroller.classList.toggle("fits", fits);
  scroller.tabIndex = fits ? -1 : 0;
}

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function moveFocus(event) {
  const step = ARROWS[event.key];
  const cell = event.target.closest("tbody :is(td, th)");
  if (!step || !cell || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const rows = cell.closest("tbody").rows;
  let [row, column] = [cell.parentElement.sectionRowIndex + step[0], cell.cellIndex + step[1]];
  for (; rows[row] && column >= 0 && column < cell.parentElement.cells.length; row += step[0], column += step[1]) {
    const link = rows[row].cells[column]?.querySelector("a");
    if (link) {
      event.preventDefault();
      link.focus();
      return;
    }
  }
}

const scrollers = [...document.querySelectorAll(".scroller")];

/** After Back, a browser restores neither the position in a frame nor the rows that a script drew. */
function rememberPosition() {
  const tables = scrollers.map((each) => ({ top: each.scrollTop, left: each.scrollLeft, rows: each.querySelector("tbody").rows.length }));
  history.replaceState({ ...history.state, position: { page: scrollY, tables } }, "");
}

function restorePosition() {
  const position = history.state?.position;
  if (!position) return;
  position.tables.forEach(({ top, left }, index) => scrollers[index]?.scrollTo(left, top));
  scrollTo(0, position.page);
}

for (const scroller of scrollers) {
  scroller.addEventListener("click", rememberPosition);
  fitTable(scroller);
  scroller.addEventListener("keydown", moveFocus);
  addEventListener("resize", () => fitTable(scroller));
}
restorePosition();
