// A click on a heading sorts the rows by that column, and a second click reverses them.
const words = new Intl.Collator("en", { numeric: true });

function key(cell) {
  const text = cell.textContent;
  const isText = cell.classList.contains("text");
  const number = parseFloat(cell.dataset.value ?? (isText ? "" : text.replaceAll(",", "")));
  return { text, number, isMissing: text === "" || text === "-" };
}

function order(a, b) {
  const [aIsWord, bIsWord] = [isNaN(a.number), isNaN(b.number)];
  if (aIsWord !== bIsWord) return aIsWord - bIsWord;
  return aIsWord ? words.compare(a.text, b.text) : a.number - b.number;
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const rows = [...table.tBodies[0].rows].map((row) => ({ row, ...key(row.cells[heading.cellIndex]) }));
    rows.sort((a, b) => a.isMissing - b.isMissing || sign * order(a, b));
    table.tBodies[0].append(...rows.map(({ row }) => row));
    table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    table.classList.add("sorted");
  });
}
