// Elements and figures, as the templates write them. Users' text reaches the page only through `make`, as text nodes.

const SIGNS = { passed: "✓", failed: "✕", inconclusive: "?", warning: "!", "not judged": "?" };
const INFINITE = 1e308;
const UNPRINTABLE = /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]/g;
// Right-to-left names, which would drag nearby numbers along, as rendering.py finds them, and the "=" of "age=<30".
const [LETTER, GAP] = ["[\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc]", "[ …\u200c\u200d0-9_–—-]*"];
const PHRASE = `${LETTER}(?:${GAP}(?:(?:[./+|!?’”'"&]|,(?![^,=]*=))${GAP})?${LETTER})*(?:[ _-]?[0-9]+(?![.,]?[0-9]))?`;
const SET_APART = new RegExp(String.raw`(${PHRASE}(?: ?\(${PHRASE}\)(?: ?${PHRASE})?)*|(?<=\w)=(?=(?:[<>]=?|\[)-?\d))`);

function printable(text) {
  return text.replace(UNPRINTABLE, (mark) => {
    const code = mark.charCodeAt(0).toString(16);
    const numbered = code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
    return { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[mark] ?? numbered;
  });
}

function asText(text) {
  const apart = (part) => Object.assign(document.createElement("bdi"), { textContent: part, className: part === "=" ? "is" : "" });
  return printable(text).split(SET_APART).map((part, index) => (index % 2 ? apart(part) : part));
}

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flatMap((child) => (typeof child === "string" ? asText(child) : child)));
  return element;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const [whole, fourDigits] = [formatter({ maximumFractionDigits: 0 }), formatter({ maximumSignificantDigits: 4 })];
// explorer.py has rounded the figures.
const threePlaces = formatter({ minimumFractionDigits: 3, maximumFractionDigits: 12, signDisplay: "negative" });
const amount = (value) => (Number.isInteger(value) || value >= 1000 ? whole(value) : fourDigits(value));
const measured = (value) => (value >= INFINITE ? "infinite" : threePlaces(value));
const decimal = (value) => (value === null ? "undefined" : measured(value));
const orDash = (value) => (value === null ? "–" : measured(value));
const signed = (value) => (value > 0 ? "+" : "") + decimal(value);
const end = (value) => threePlaces(Math.abs(value) < INFINITE ? value : value * Infinity);
const interval = ({ low, high }) => (low === null ? "" : `${end(low)} to ${end(high ?? INFINITE)}`);
const numberCell = (text, style = "") => make("td", { className: `number ${style}` }, text);
const rowHeading = (text) => make("th", { scope: "row" }, text);
const note = (text) => make("p", { className: "note" }, text);

function badge(word) {
  const sign = make("i", { ariaHidden: "true" }, SIGNS[word] ?? "–");
  return make("span", { className: `status ${word.replace(" ", "-")}` }, sign, make("span", {}, word));
}

const scrolling = (content) => make("div", { className: "scroll", tabIndex: 0 }, content);

function table(headings, rows) {
  const head = make("tr", {}, ...headings.map((text, at) => make("th", { className: at ? "number" : "" }, text)));
  const lines = rows.map((cells) => make("tr", {}, ...cells));
  return scrolling(make("table", { className: "lined" }, make("thead", {}, head), make("tbody", {}, ...lines)));
}
