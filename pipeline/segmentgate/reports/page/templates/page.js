"use strict";
// Sorting and filtering. The page is complete without them, so their controls appear only here.

const STATUSES = ["failed", "inconclusive", "warning", "not-judged", "passed", "reference", "unchecked"];
const collator = new Intl.Collator("en", { numeric: true });
const WORD_BREAK = /[^\p{L}\p{N}\p{M}]/u;
// These scripts put no spaces between words.
const UNSPACED = /^[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u;

function sortKey(cell) {
  const status = cell.querySelector(".status");
  if (status) return STATUSES.findIndex((name) => status.classList.contains(name));
  return cell.classList.contains("number") ? parseFloat(cell.textContent.replaceAll(",", "")) : cell.textContent;
}

// An undefined value is neither low nor high: it comes last both ways.
function compare(a, b, direction) {
  if (typeof a === "string") return direction * collator.compare(a, b);
  return Number.isNaN(a) - Number.isNaN(b) || direction * (a - b) || 0;
}

function turnSort(header) {
  const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  return direction;
}

function sortable(header, sort) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  button.addEventListener("click", () => sort(header));
  header.append(button);
}

function sortBy(header, body) {
  const direction = turnSort(header);
  const keyed = Array.from(body.rows, (row) => [sortKey(row.cells[header.cellIndex]), row]);
  keyed.sort(([a], [b]) => compare(a, b, direction));
  body.replaceChildren(...keyed.map(([, row]) => row));
}

// As typed on a plain keyboard. These letters have no accent that Unicode can take off.
const PLAIN = { ı: "i", ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ß: "ss", æ: "ae", œ: "oe", þ: "th", ς: "σ" };
function folded(text) {
  const bare = text.replace(/[‘’ʻʼ`´]/g, "'").normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "").normalize("NFC");
  return bare.replace(/[“”]/g, '"').replace(/[‐-—]/g, "-").replace(/[^\0-\x7f]/g, (letter) => PLAIN[letter] ?? letter);
}
// "ohare" finds "O’Hare" too.
const searchable = (text) => folded(text).replace(/\S*'\S*/g, (word) => `${word} ${word.replaceAll("'", "")}`);
const wordsOf = (text) => folded(text).split(/\s+/).filter(Boolean);

// "male" finds "sex=Male" and not "sex=Female". With `whole`, "7" finds "shop=7" and not "shop=70".
function hasWord(text, word, whole = false) {
  const breaksAt = (at) => at < 0 || at >= text.length || WORD_BREAK.test(text[at]);
  for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
    const starts = breaksAt(at - 1) || breaksAt(at) || UNSPACED.test(word);
    if (starts && (!whole || breaksAt(at + word.length))) return true;
  }
  return false;
}

function filterBy(text, body, output) {
  const words = wordsOf(text);
  let shown = 0;
  for (const row of body.rows) {
    const own = searchable(`${row.cells[0].textContent} ${row.querySelector(".status span")?.textContent ?? ""}`);
    row.hidden = !words.every((word) => hasWord(own, word));
    shown += !row.hidden;
  }
  const [matching, listed] = [shown, body.rows.length].map((count) => count.toLocaleString("en"));
  output.value = words.length ? `${matching} of ${listed} match “${text}”` : `${listed} listed`;
}

// A number that the edge of its box cuts would read as another. So a list that is too wide is stacked, with each
// figure under its heading, and a grid, which must scroll, blanks the cells at its edges.
function fit(box) {
  const table = box.querySelector("table");
  table.classList.remove("stacked");
  if (!table.matches(".lined, .listing table") || table.matches(".daily table")) return blankCutCells(box);
  if (box.scrollWidth <= box.clientWidth) return;
  const headings = Array.from(table.tHead.rows[0].cells, (heading) => heading.textContent);
  for (const cell of table.querySelectorAll("tbody td")) cell.dataset.heading = headings[cell.cellIndex];
  table.classList.add("stacked");
}

function blankCutCells(box) {
  const edges = box.getBoundingClientRect();
  const isCut = ({ left, right }) => left < edges.left - 2 || right > edges.right + 2;
  const cells = Array.from(box.querySelectorAll("tbody td"), (cell) => [cell, isCut(cell.getBoundingClientRect())]);
  for (const [cell, cut] of cells) cell.toggleAttribute("data-cut", cut);
}

const fitAll = (root = document) => root.querySelectorAll(".scroll:has(table)").forEach(fit);
for (const event of ["DOMContentLoaded", "resize", "toggle"]) addEventListener(event, () => fitAll(), true);
addEventListener("scroll", ({ target }) => target.matches?.(".scroll:has([data-cut])") && blankCutCells(target), true);

for (const listing of document.querySelectorAll(".listing:not(#explorer)")) {
  const body = listing.querySelector("tbody");
  const filter = listing.querySelector(".filter");
  const output = filter.querySelector("output");
  filter.hidden = false;
  filterBy("", body, output);
  filter.addEventListener("input", (event) => filterBy(event.target.value, body, output));
  for (const header of listing.querySelectorAll("thead th")) sortable(header, () => sortBy(header, body));
}
