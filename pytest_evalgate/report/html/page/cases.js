"use strict";

// Only one page of cases is ever in the document, and text goes in as text, never as markup.
const PAGE = 20;
const TONES = { worse: "regressed", mixed: "warning", better: "pass", error: "warning" };
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function chip(word) {
  return element("span", { className: `chip ${TONES[word] ?? "plain"}` }, word);
}

function scoreCell([before, now, change], sign) {
  if (change === "-") return element("td", {}, before === "-" ? now : `${before} → ${now}`);
  const gain = Number(change) * sign;
  if (!gain) return element("td", {}, now, " ", element("b", { className: "plain" }, "same"));
  const className = gain < 0 ? "regressed" : "pass";
  return element("td", {}, `${before} → ${now} `, element("b", { className }, change));
}

function quotes(pairs, className) {
  return pairs.map(([label, text]) =>
    element("div", { className }, element("dt", {}, label), element("dd", { dir: "auto" }, text)),
  );
}

function caseRows(found, signs, names) {
  const name = element("button", { type: "button" }, found.id);
  const line = found.line ? [["Line in the case file", found.line]] : [];
  const texts = element(
    "dl",
    { className: "texts" },
    ...quotes(found.texts, ""),
    ...quotes(found.reasons, "why"),
    ...quotes([...found.more, ...line], "more"),
  );
  const figures = element(
    "tr",
    {},
    element("th", { scope: "row" }, name),
    element("td", {}, ...[found.state, ...found.flags].map(chip)),
    ...found.scores.map((scores, index) => scoreCell(scores, signs[index])),
  );
  // A narrow screen has no room for columns, and shows these instead.
  names.forEach((metric, index) => (figures.cells[index + 2].dataset.label = metric));
  const rows = element("tbody", {}, figures);
  if (!texts.children.length) {
    name.replaceWith(found.id); // from a score file: there is nothing to open
    return rows;
  }
  rows.append(element("tr", {}, element("td", { colSpan: signs.length + 2 }, texts)));
  name.setAttribute("aria-expanded", false);
  name.onclick = () => name.setAttribute("aria-expanded", rows.classList.toggle("open"));
  return rows;
}

function searchable(found) {
  const texts = [...found.texts, ...found.reasons, ...found.more].map(([, text]) => text);
  return (found.searchable ??= [found.id, ...texts].join("\n").toLowerCase());
}

// A metric sorts by its change, worst first; with nothing compared, by its score.
function sorted(cases, column, way, signs) {
  if (column < 2) {
    const field = column ? "state" : "id";
    return [...cases].sort((a, b) => way * byName(a[field], b[field]));
  }
  const metric = column - 2;
  const part = cases.some((found) => found.scores[metric][2] !== "-") ? 2 : 1;
  return cases
    .map((found) => [Number(found.scores[metric][part]) * signs[metric] * way, found])
    .sort(([a], [b]) => isNaN(a) - isNaN(b) || a - b || 0)
    .map(([, found]) => found);
}

function offer(select, words) {
  const counts = new Map();
  for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
  for (const [word, n] of counts) select.add(new Option(`${word} (${n.toLocaleString("en")})`, word));
  select.parentElement.hidden = !counts.size;
}

function setUp(section) {
  const part = (selector) => section.querySelector(selector);
  const { signs, cases } = JSON.parse(part("script").textContent);
  const [table, search, status] = ["table", "input", "[role=status]"].map(part);
  const [state, tag, previous, next] = ["state", "tag", "previous", "next"].map((name) =>
    part(`[name=${name}]`),
  );
  const headers = [...table.tHead.rows[0].cells];
  const names = headers.slice(2).map((header) => header.textContent);
  let ordered = cases;
  let matching = cases;
  let first = 0;

  function draw() {
    const shown = matching.slice(first, first + PAGE);
    for (const rows of [...table.tBodies]) rows.remove();
    table.append(...shown.map((found) => caseRows(found, signs, names)));
    const [from, to, all] = [first + 1, first + shown.length, matching.length].map((n) =>
      n.toLocaleString("en"),
    );
    status.textContent = shown.length ? `${from} to ${to} of ${all}` : "No case matches.";
    // Not `disabled`, which would take the focus away from a keyboard user.
    previous.setAttribute("aria-disabled", first === 0);
    next.setAttribute("aria-disabled", first + PAGE >= matching.length);
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    matching = ordered.filter(
      (found) =>
        (!state.value || found.state === state.value || found.flags.includes(state.value)) &&
        (!tag.value || found.tags.includes(tag.value)) &&
        words.every((word) => searchable(found).includes(word)),
    );
    first = 0;
    draw();
  }

  // Each press goes on: ascending, descending, then worst first again.
  function sortBy(header) {
    const was = header.getAttribute("aria-sort");
    const order = { null: "ascending", ascending: "descending" }[was];
    for (const other of headers) other.removeAttribute("aria-sort");
    if (order) header.setAttribute("aria-sort", order);
    ordered = order ? sorted(cases, header.cellIndex, was ? -1 : 1, signs) : cases;
    filter();
  }

  function turn(by) {
    if (first + by < 0 || first + by >= matching.length) return;
    first += by;
    draw();
    section.scrollIntoView();
  }

  offer(state, cases.flatMap((found) => [found.state, ...found.flags]));
  offer(tag, cases.flatMap((found) => [...new Set(found.tags)]).sort(byName));
  search.oninput = state.onchange = tag.onchange = filter;
  for (const header of headers) header.firstElementChild.onclick = () => sortBy(header);
  previous.onclick = () => turn(-PAGE);
  next.onclick = () => turn(PAGE);
  draw();
}

// A folded gate's cases are not even parsed until it is opened.
for (const section of document.querySelectorAll(".cases")) {
  const fold = section.closest("details:not([open])");
  if (fold) fold.addEventListener("toggle", () => setUp(section), { once: true });
  else setUp(section);
}

for (const link of document.querySelectorAll("nav a")) {
  link.onclick = () => {
    document.querySelector(link.hash).open = true;
  };
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  const boxes = [...document.querySelectorAll(".gate input")].filter(
    (box) => !box.closest("details:not([open])"),
  );
  // That of the gate being read: the first whose table has not scrolled out above.
  const box = boxes.find((b) => b.closest(".cases").getBoundingClientRect().bottom > 0) ?? boxes.at(-1);
  if (!box) return;
  event.preventDefault();
  box.focus();
});
