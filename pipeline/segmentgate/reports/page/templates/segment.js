// One segment, opened: its findings, matrix, metrics and trend.

const MATRIX_CLASSES = 20;
const DAY_LABELS = 4;
const UNFOLDED_FINDINGS = 5;
const boundsOf = ({ min, max }) => [["minimum", min], ["maximum", max]].filter(([, bound]) => bound !== null);

function findingsView(about, findings) {
  const items = findings.map((finding) => {
    const check = about.checks[finding.number];
    const figures = [
      finding.value !== null && `${check.kind === "value" ? check.measure : check.kind} ${decimal(finding.value)}`,
      finding.low !== null && `interval ${interval(finding)}`,
      ...boundsOf(finding).map((bound) => bound.join(" ") + (finding.overridden ? " under an override" : "")),
      `support ${amount(finding.support ?? 0)}`,
      finding.reason?.replace("_", " "),
      finding.since && `since ${finding.since}`,
    ];
    const title = make("b", {}, check.title + (finding.class === null || about.binary ? "" : `, class ${finding.class}`));
    const words = make("div", {}, title, make("p", {}, finding.message ?? ""), note(figures.filter(Boolean).join(" · ")));
    return make("li", {}, badge(finding.standing), words);
  });
  // They come from the worst. A long tail of passes would push the rest of the segment out of sight.
  const list = (part) => make("ul", { className: "findings" }, ...part);
  const shown = Math.max(findings.findLastIndex(({ standing }) => standing !== "passed") + 1, UNFOLDED_FINDINGS);
  if (items.length <= shown + 1) return [list(items)];
  const more = make("summary", {}, `${amount(items.length - shown)} more that passed`);
  return [list(items.slice(0, shown)), make("details", {}, more, list(items.slice(shown)))];
}

function metricsView(about, rows) {
  const compared = "baseline" in rows[0];
  const headings = ["class" in rows[0] ? "Class and metric" : "Metric", "Value", "Interval", "Support"];
  const lines = rows.map((row) => {
    const name = ("class" in row ? `${about.classes[row.class]} · ` : "") + about.metrics[row.metric];
    const cells = [
      make("th", { scope: "row", title: about.meanings[row.metric] }, name),
      numberCell(decimal(row.value)),
      numberCell(interval(row), "soft"),
      numberCell(amount(row.support), "soft"),
    ];
    if (!compared) return cells;
    const finite = [row.value, row.baseline].every((value) => value !== null && value < INFINITE);
    const change = finite ? signed(row.change) : "–";
    return [...cells, numberCell(orDash(row.baseline)), numberCell(change)];
  });
  return [table(compared ? [...headings, "Baseline", "Change"] : headings, lines)];
}

function matrixView(about, cells) {
  const name = (number) => about.classes[number];
  const present = about.binary ? [0, 1] : [...new Set(cells.flatMap((cell) => [cell.label, cell.prediction]))].sort((a, b) => a - b);
  if (present.length > MATRIX_CLASSES) {
    const wrong = cells.filter((cell) => cell.label !== cell.prediction).sort((a, b) => b.weight - a.weight);
    const lines = wrong.slice(0, MATRIX_CLASSES).map((cell) => [rowHeading(name(cell.label)), numberCell(name(cell.prediction)), numberCell(amount(cell.weight))]);
    return [note(`Of ${amount(present.length)} classes, the commonest mistakes.`), table(["Actual", "Predicted", "Amount"], lines)];
  }
  const rows = present.map((label) => {
    const weights = present.map((answer) => cells.find((cell) => cell.label === label && cell.prediction === answer)?.weight ?? 0);
    const total = weights.reduce((sum, weight) => sum + weight);
    const shaded = (weight, at) => make("td", { className: `h${Math.ceil((7 * weight) / total) || 0} ${present[at] === label ? "right" : ""}` }, amount(weight));
    return make("tr", {}, rowHeading(name(label)), ...weights.map(shaded));
  });
  const above = make("tr", {}, make("td"), make("th", { className: "soft", colSpan: present.length }, "predicted"));
  const names = present.map((number) => make("th", { scope: "col" }, make("span", {}, name(number))));
  const head = make("tr", { className: present.some((number) => name(number).length > 3) ? "upright" : "" }, make("th", { className: "soft corner" }, "actual"), ...names);
  return [scrolling(make("table", { className: `heat ${present.length > 6 ? "dense" : ""}` }, make("thead", {}, above, head), make("tbody", {}, ...rows)))];
}

function trendChart(title, days, values, bounds) {
  const known = [...values.filter((value) => value !== null), ...bounds.map(([, bound]) => bound)];
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const x = (at) => `${4 + (92 * at) / (days.length - 1)}%`;
  const y = (value) => `${high > low ? (100 * (high - value)) / (high - low) : 50}%`;
  const level = (value, style) => shape("line", { class: style, x2: "100%", y1: y(value), y2: y(value) });
  const marks = [low, high].flatMap((value) => [level(value, "grid"), shape("text", { class: "end", x: -7, y: y(value), dy: 4 }, decimal(value))]);
  for (const [word, bound] of bounds) marks.push(level(bound, "bound"), shape("text", { class: "label start", x: 4, y: y(bound), dy: -5 }, `${word} ${bound}`));
  const stride = Math.ceil(days.length / DAY_LABELS);
  for (let at = days.length - 1; at >= 0; at -= stride) marks.push(shape("text", { x: x(at), y: "100%", dy: 19 }, days[at].slice(5)));
  values.forEach((value, at) => {
    if (value === null) return marks.push(shape("line", { class: "mark", x1: x(at), x2: x(at), y2: "100%" }));
    if (at && values[at - 1] !== null) marks.push(shape("line", { class: "step", x1: x(at - 1), y1: y(values[at - 1]), x2: x(at), y2: y(value) }));
    marks.push(shape("circle", { cx: x(at), cy: y(value), r: 4 }, shape("title", {}, `${days[at]}: ${decimal(value)}`)));
  });
  const picture = shape("svg", { role: "img", "aria-label": `${title} by day` }, ...marks);
  return make("figure", { className: "chart" }, make("figcaption", {}, make("b", {}, title)), make("div", {}, picture));
}

function trendsView(about, rows, findings) {
  const days = about.nights.map(([, day]) => day);
  const series = new Map(about.headline.map((name) => [name, days.map(() => null)]));
  for (const { metric, nights, values } of rows) {
    nights.forEach((night, at) => (series.get(about.metrics[metric])[night] = values[at]));
  }
  const drawn = [...series].filter(([, values]) => values.some((value) => value !== null));
  const charts = drawn.map(([name, values]) => {
    const own = findings.find(({ number }) => about.checks[number].bounds && about.checks[number].measure === name);
    return trendChart(name, days, values, own ? boundsOf(own) : []);
  });
  const lines = days.map((day, at) => [rowHeading(day), ...drawn.map(([, values]) => numberCell(orDash(values[at])))]);
  const daily = make("details", {}, make("summary", {}, "Values by day"), table(["Day", ...drawn.map(([name]) => name)], lines));
  const others = rows.length < about.followed ? note("Its other metrics are left out to keep this page small: see segmentgate history.") : "";
  const className = charts.length === 3 ? "charts three" : "charts";
  return drawn.length ? [make("div", { className }, ...charts), daily, others] : [note("It has no values yet."), others];
}

function segmentView(about, segments, details, at) {
  function part(heading, kind, view, elsewhere, style = "") {
    const rows = details[kind](at);
    if (rows?.length === 0) return "";
    const content = rows ? view(about, rows, details.findings(at) ?? []) : [note(`Left out to keep this page small: see ${elsewhere}.`)];
    return make("section", { className: style }, make("h3", {}, heading), ...content);
  }
  const counts = ["rows", "invalid", "unlabeled"].filter((name) => name === "rows" || segments[name][at]);
  const account = counts.map((name) => `${name[0].toUpperCase()}${name.slice(1)}: ${amount(segments[name][at])}`).join(" · ");
  const parts = [
    part("Findings", "findings", findingsView, "findings.parquet", "across"),
    part("Trend", "trends", trendsView, "segmentgate history", "across"),
    part("Confusion matrix", "cells", matrixView, "counts.parquet"),
    part("Metrics", "metrics", metricsView, "metrics.csv", "grows"),
    part("Classes", "classes", metricsView, "metrics.csv", "across"),
  ];
  const link = make("a", { href: location.hash }, "Link to this segment");
  const fullName = segments.label[at] ? note(segments.name[at]) : "";
  return [fullName, make("p", { className: "note" }, `${account} · `, link), make("div", { className: "parts" }, ...parts)];
}
