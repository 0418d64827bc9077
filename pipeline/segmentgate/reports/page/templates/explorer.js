// The segment explorer: finds, filters and sorts the data that explorer.py packed, and draws one page of rows.

const PAGE_ROWS = 100;
const WORD_BREAK = /[^\p{L}\p{N}\p{M}]/u;
// These scripts put no spaces between words.
const UNSPACED = /^[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u;

async function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// A function from a segment's place to its rows of one kind of detail, or to null where they were left out.
function bySegment(table) {
  if (!table) return () => [];
  const spans = new Map();
  let end = 0;
  table.sizes.at.forEach((at, index) => spans.set(at, [end, (end += table.sizes.len[index])]));
  const columns = Object.entries(table.columns);
  const rowAt = (index) => Object.fromEntries(columns.map(([name, values]) => [name, values[index]]));
  const rowsOf = (at) => {
    const [start, stop] = spans.get(at) ?? [0, 0];
    return at < table.until ? Array.from({ length: stop - start }, (_, index) => rowAt(start + index)) : null;
  };
  return Object.assign(rowsOf, { spans });
}

const folded = (text) => text.normalize("NFC").toLowerCase();

// "male" finds "sex=Male" and not "sex=Female".
function startsAWord(text, word) {
  for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
    if (at === 0 || WORD_BREAK.test(text[at - 1]) || WORD_BREAK.test(word[0]) || UNSPACED.test(word)) return true;
  }
  return false;
}

function explore(root, data) {
  const { about, segments } = data;
  const details = Object.fromEntries(["metrics", "findings", "classes", "cells", "trends"].map((name) => [name, bySegment(data[name])]));
  const [search, column, status, metric, output, body, header, pager] = [
    "input", "[name=column]", "[name=status]", "[name=metric]", "output", "tbody", "thead tr", ".pager",
  ].map((selector) => root.querySelector(selector));
  const dialog = document.querySelector("dialog");
  const places = segments.name.map((_, at) => at);
  const standings = segments.standing.map((word) => word ?? "unchecked");
  const texts = places.map((at) => folded(`${segments.name[at]} ${standings[at]}`));
  const columns = { ...segments, standing: standings.map((word) => STATUSES.indexOf(word.replace(" ", "-"))) };
  let [order, matching, first] = [places, places, 0];

  // Names can repeat, as a null does the text "(null)", so a link counts the repeats.
  const linked = new Map();
  const links = segments.name.map((name, at) => {
    let link = `#segment=${encodeURIComponent(name)}`;
    while (linked.has(link)) link += "&next";
    linked.set(link, at);
    return link;
  });

  // A metric's values are null where it is undefined, and absent where it was not measured.
  function valuesOf(key) {
    if (!columns[key]) {
      const [number, own] = [about.metrics.indexOf(key), data.metrics.columns];
      columns[key] = [];
      for (const [at, [start, stop]] of details.metrics.spans) {
        for (let row = start; row < stop; row++) if (own.metric[row] === number) columns[key][at] = own.value[row];
      }
    }
    return columns[key];
  }

  function cell(key, at) {
    if (key === "name") return make("th", { scope: "row" }, make("a", { href: links[at] }, segments.name[at]));
    if (key === "standing") return make("td", {}, badge(standings[at]));
    const value = valuesOf(key)[at];
    if (key === "margin") return numberCell(value === null ? "–" : signed(value));
    return numberCell(value === undefined ? "–" : about.metrics.includes(key) ? decimal(value) : amount(value));
  }

  const turn = (label, step) => make("button", { onclick: () => draw(first + step) }, label);
  const [back, range, forward] = [turn("Previous", -PAGE_ROWS), make("span"), turn("Next", PAGE_ROWS)];
  pager.replaceChildren(range, back, forward);

  function draw(from) {
    first = from;
    const shown = matching.slice(first, first + PAGE_ROWS);
    const keys = Array.from(header.cells, (heading) => heading.dataset.key);
    body.replaceChildren(...shown.map((at) => make("tr", {}, ...keys.map((key) => cell(key, at)))));
    body.closest(".scroll").scrollTop = 0;
    range.textContent = `Rows ${amount(first + 1)} to ${amount(first + shown.length)} of ${amount(matching.length)}`;
    [back.disabled, forward.disabled] = [first === 0, first + PAGE_ROWS >= matching.length];
    pager.hidden = matching.length <= PAGE_ROWS;
  }

  function filter() {
    const words = folded(search.value).split(/\s+/).filter(Boolean);
    const crossed = about.segmentations.map((names) => !column.value || names.includes(column.value));
    matching = order.filter(
      (at) =>
        crossed[segments.segmentation[at]] &&
        (!status.value || standings[at] === status.value) &&
        words.every((word) => startsAWord(texts[at], word)),
    );
    const narrowed = words.length || column.value || status.value;
    const total = amount(places.length);
    output.value = narrowed ? `${amount(matching.length)} of ${total} match` : `${total} listed. Choose one to open it.`;
    draw(0);
  }

  function sort(heading) {
    const direction = heading ? turnSort(heading) : 0;
    const values = heading && valuesOf(heading.dataset.key);
    order = heading ? places.slice().sort((a, b) => compare(values[a] ?? NaN, values[b] ?? NaN, direction)) : places;
    metric.value = !heading ? "" : about.metrics.includes(heading.dataset.key) ? heading.dataset.key : "heading";
    filter();
  }

  // A metric that the table lacks gets a column, so that the order is always by a number on show.
  function sortByChoice() {
    header.querySelector(".chosen")?.remove();
    for (const heading of header.cells) heading.removeAttribute("aria-sort");
    let heading = Array.from(header.cells).find((other) => other.dataset.key === metric.value);
    if (metric.value && !heading) {
      heading = header.appendChild(make("th", { className: "number chosen" }, metric.value));
      heading.dataset.key = metric.value;
      sortable(heading, sort);
    }
    sort(heading);
  }

  function follow() {
    if (!location.hash.startsWith("#segment=")) return dialog.close();
    const at = linked.get(location.hash.replaceAll("%27", "'"));
    const close = make("button", { onclick: () => dialog.close() }, "Close");
    const title = make("h2", { id: "opened" }, segments.name[at] ?? "This page has no such segment");
    const content = at === undefined ? [] : segmentView(about, segments, details, at);
    dialog.replaceChildren(make("header", {}, title, at === undefined ? "" : badge(standings[at]), close), ...content);
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
  }

  const offer = (select, values) => select.append(...Array.from(values, (value) => new Option(printable(value), value)));
  offer(column, new Set(about.segmentations.flat()));
  offer(status, STATUSES.map((name) => name.replace("-", " ")).filter((word) => standings.includes(word)));
  offer(metric, Array.from(new Set(data.metrics.columns.metric), (number) => about.metrics[number]));
  metric.append(make("option", { value: "heading", hidden: true }, "a heading"));
  for (const heading of header.cells) sortable(heading, sort);
  for (const control of [search, column, status]) control.addEventListener("input", filter);
  metric.addEventListener("change", sortByChoice);
  dialog.addEventListener("close", () => {
    if (!dialog.open && location.hash.startsWith("#segment=")) history.replaceState(null, "", "#segments");
  });
  addEventListener("hashchange", follow);
  filter();
  root.querySelector(".filter").hidden = false;
  follow();
}

const explorer = document.getElementById("explorer");
if (explorer) unpack(explorer.dataset.packed).then((data) => explore(explorer, data));
