// A first click puts the best on top, a second reverses. Rows without a value stay last.
for (const header of document.querySelectorAll("thead th")) {
  header.addEventListener("click", () => {
    const table = header.closest("table");
    const before = header.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : header.dataset.better === "1";
    for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");

    const sign = descending ? -1 : 1;
    const compare = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
      if (header.cellIndex === 0) return sign * a.textContent.localeCompare(b.textContent);
      const [x, y] = [a, b].map((cell) => Number(cell.dataset.value));
      return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);
    };
    for (const body of table.tBodies) {
      body.append(...[...body.querySelectorAll("tr:not(.heading)")].sort(compare));
    }
  });
}

// The dialog itself closes on Escape, and hands the focus back to the figure's button.
const dialog = document.querySelector("dialog");
for (const button of document.querySelectorAll(".enlarge")) {
  button.addEventListener("click", () => {
    dialog.querySelector("div").replaceChildren(button.querySelector("img").cloneNode());
    dialog.showModal();
  });
}
dialog.addEventListener("click", (event) => {
  if (event.target.tagName === "IMG") dialog.close();
});
