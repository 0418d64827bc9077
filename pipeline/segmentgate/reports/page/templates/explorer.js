// The segment explorer: finds, filters and sorts the data that explorer.py packed, and draws one page of rows.

const PAGE_ROWS = 100;
const OPENED_HERE = "opened here";
// The second click of a double click lands on whatever the first one opened or uncovered.
const isFirst = (click) => click.detail < 2;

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

// Each segment's link. Names can repeat, where a value holds ", " and "=", so a link counts the repeats.
function linksOf(names) {
  const links = new Set();
  for (const name of names) {
    let link = `#segment=${encodeURIComponent(name)}`;
    while (links.has(link)) link += "&next";
    links.add(link);
  }
  return [...links];
}

// The rest of the page names segments by their id.
function linkNames(ids, links) {
  const linkOf = new Map(ids.map((id, at) => [String(id), links[at]]));
  for (const name of document.querySelectorAll("[data-segment]")) {
    const href = linkOf.get(name.dataset.segment);
    if (href) name.append(make("a", { href }, ...name.childNodes));
  }
  for (const sentence of document.querySelectorAll("[data-opens]")) {
    const href = linkOf.get(sentence.dataset.opens);
    if (href) sentence.insertBefore(make("a", { href }, "Open"), sentence.querySelector(".rows"));
  }
}

// The address says which segment is open, so that it can be sent and the back button closes it.
function followAddress(dialog, { about, segments }, details, links) {
  const namesOne = () => location.hash.startsWith("#segment=");
  function follow() {
    if (!namesOne()) return dialog.close();
    const at = links.indexOf(location.hash.replaceAll("%27", "'"));
    const name = at < 0 ? "This page has no such segment" : (segments.label[at] ?? segments.name[at]);
    const status = at < 0 ? "" : badge(segments.standing[at]);
    const close = make("button", { onclick: (click) => isFirst(click) && dialog.close() }, "Close");
    const content = at < 0 ? [] : segmentView(about, segments, details, at);
    dialog.replaceChildren(make("header", {}, make("h2", { id: "opened" }, name), status, close), ...content);
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
    fitAll(dialog);
  }
  dialog.addEventListener("close", () => {
    if (dialog.open || !namesOne()) return;
    // The step that opened it is taken back. A link from elsewhere made none here.
    if (history.state === OPENED_HERE) history.back();
    else history.replaceState(null, "", "#segments");
  });
  document.addEventListener("click", (click) => {
    const link = click.target.closest('a[href^="#segment="]');
    if (!link || click.ctrlKey || click.metaKey || click.shiftKey || click.altKey) return;
    click.preventDefault();
    if (dialog.open || !isFirst(click)) return;
    history.pushState(OPENED_HERE, "", link.hash);
    follow();
  });
  // A click on the backdrop closes it, and a selection that is dragged onto the backdrop does not.
  let pressedOutside = false;
  dialog.addEventListener("pointerdown", ({ clientX: x, clientY: y }) => {
    const { left, right, top, bottom } = dialog.getBoundingClientRect();
    pressedOutside = x < left || x > right || y < top || y > bottom;
  });
  dialog.addEventListener("click", (click) => pressedOutside && click.target === dialog && isFirst(click) && dialog.close());
  addEventListener("hashchange", follow);
  follow();
}

function listSegments(root, { about, segments, metrics }, details, links) {
  const [search, output, body, header, pager] = ["input", "output", "tbody", "thead tr", ".pager"].map((selector) => root.querySelector(selector));
  const [column, status, metric] = root.querySelectorAll("select");
  const places = segments.name.map((_, at) => at);
  const texts = places.map((at) => searchable(`${segments.name[at]} ${segments.standing[at]}`));
  const columns = { ...segments, standing: segments.standing.map((word) => STATUSES.indexOf(word.replace(" ", "-"))) };
  let [order, matching, first] = [places, places, 0];

  // A metric's values are null where it is undefined, and absent where it was not measured.
  function valuesOf(key) {
    if (!columns[key]) {
      const [number, own] = [about.metrics.indexOf(key), metrics.columns];
      columns[key] = [];
      for (const [at, [start, stop]] of details.metrics.spans) {
        for (let row = start; row < stop; row++) if (own.metric[row] === number) columns[key][at] = own.value[row];
      }
    }
    return columns[key];
  }

  function cell(key, at) {
    if (key === "name") {
      const [name, label] = [segments.name[at], segments.label[at]];
      return rowHeading(make("a", { href: links[at], title: label ? printable(name) : "" }, label ?? name));
    }
    if (key === "standing") return make("td", {}, badge(segments.standing[at]));
    const value = valuesOf(key)[at];
    if (key === "margin") return numberCell(value === null ? "–" : signed(value));
    if (value === undefined) return numberCell("–");
    return numberCell(about.metrics.includes(key) ? decimal(value) : amount(value));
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
    fitAll(root);
    range.textContent = `Rows ${amount(first + 1)} to ${amount(first + shown.length)} of ${amount(matching.length)}`;
    [back.disabled, forward.disabled] = [first === 0, first + PAGE_ROWS >= matching.length];
    pager.hidden = matching.length <= PAGE_ROWS;
  }

  function filter() {
    const words = wordsOf(search.value);
    const hasColumn = about.segmentations.map((names) => !column.value || names.includes(column.value));
    const hasWords = (at, whole) => words.every((word) => hasWord(texts[at], word, whole));
    const hasStatus = (at) => !status.value || segments.standing[at] === status.value;
    matching = order.filter((at) => hasColumn[segments.segmentation[at]] && hasStatus(at) && hasWords(at));
    // In any order, what was typed in full comes before what only starts like it.
    if (words.length) {
      matching = [true, false].flatMap((exact) => matching.filter((at) => hasWords(at, true) === exact));
    }
    // Paper shows no controls, so the count says what was asked.
    const asked = [words.length && `“${search.value}”`, column.value && `column ${column.value}`, status.value && `status ${status.value}`];
    const narrowed = printable(asked.filter(Boolean).join(", "));
    const total = amount(places.length);
    output.value = narrowed ? `${amount(matching.length)} of ${total} match ${narrowed}` : `${total} listed`;
    draw(0);
  }

  function sort(heading) {
    const { key } = heading.dataset;
    const [direction, values] = [turnSort(heading), valuesOf(key)];
    order = places.slice().sort((a, b) => compare(values[a] ?? NaN, values[b] ?? NaN, direction));
    metric.value = about.metrics.includes(key) ? key : "heading";
    filter();
  }

  // A metric that the table lacks gets a column, so that the order is always by a number on show.
  function addHeading(key) {
    const heading = header.appendChild(make("th", { className: "number chosen" }, key));
    heading.dataset.key = key;
    sortable(heading, sort);
    return heading;
  }

  function sortByChoice() {
    header.querySelector(".chosen")?.remove();
    for (const heading of header.cells) heading.removeAttribute("aria-sort");
    if (metric.value) {
      const heading = header.querySelector(`[data-key=${metric.value}]`) ?? addHeading(metric.value);
      // Sorting turns the order round, so this puts the worst first.
      if (about.worse_when_high.includes(metric.value)) heading.setAttribute("aria-sort", "ascending");
      return sort(heading);
    }
    order = places;
    filter();
  }

  const offer = (select, values) => select.append(...Array.from(values, (value) => new Option(printable(value), value)));
  offer(column, new Set(about.segmentations.flat()));
  offer(status, STATUSES.map((name) => name.replace("-", " ")).filter((word) => segments.standing.includes(word)));
  offer(metric, Array.from(new Set(metrics.columns.metric), (number) => about.metrics[number]));
  metric.append(make("option", { value: "heading", hidden: true }, "a heading"));
  for (const heading of header.cells) sortable(heading, sort);
  for (const control of [search, column, status]) control.addEventListener("input", filter);
  metric.addEventListener("change", sortByChoice);
  filter();
  root.querySelector(".filter").hidden = false;
}

async function explore(root) {
  const data = await unpack(root.dataset.packed);
  const kinds = ["metrics", "findings", "classes", "cells", "trends"];
  const details = Object.fromEntries(kinds.map((kind) => [kind, bySegment(data[kind])]));
  const links = linksOf(data.segments.name);
  listSegments(root, data, details, links);
  linkNames(data.segments.id, links);
  followAddress(document.querySelector("dialog"), data, details, links);
}

explore(document.getElementById("explorer"));
