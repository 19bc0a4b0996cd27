// The page holds each SVG once, as its picture.
for (const link of document.querySelectorAll("a[download$='.svg']")) {
  link.href = link.closest("figure").querySelector("img").src;
}

function fitTables() {
  for (const box of document.querySelectorAll(".scroll")) {
    box.classList.remove("cards");
    box.classList.toggle("cards", box.scrollWidth > box.clientWidth + 1);
  }
}

fitTables();
// A phone's height changes as it scrolls.
let fittedWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== fittedWidth) fitTables();
  fittedWidth = innerWidth;
});

// A cell sorts by the number that it starts with. Text comes after numbers, and blanks last, in either direction.
const NUMBER = 0, TEXT = 1, BLANK = 2;
const collator = new Intl.Collator("en", { numeric: true });

function sortKey(cell) {
  const text = cell.textContent;
  const number = /^[-+]?\d[\d,]*(\.\d+)?(?=%?( |$))/.exec(text);
  if (number) return { kind: NUMBER, value: Number(number[0].replaceAll(",", "")) };
  return { kind: text === "-" ? BLANK : TEXT, value: text };
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = [...body.rows].map((row) => ({ row, ...sortKey(row.cells[header.cellIndex]) }));
  keyed.sort((a, b) => a.kind - b.kind || sign * (a.kind === NUMBER ? a.value - b.value : collator.compare(a.value, b.value)));
  body.append(...keyed.map((each) => each.row));
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
