
// The table of cases. Only one page of it is in the document, and the address says which.
const PAGE = 20;
const MOST_PRINTED = 500;
const TONES = { worse: "regressed", broken: "regressed", mixed: "warning", error: "warning", better: "pass", fixed: "pass" };
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const thousands = (n) => String(n).replace(/\B(?=(\d{3})+$)/g, ",");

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

function counted(cases, keysOf) {
  const counts = new Map();
  for (const found of cases) for (const key of keysOf(found)) counts.set(key, (counts.get(key) ?? 0) + 1);
  return counts;
}

// Each choice of a menu counts the cases that it would show, given the other filters.
function offer(select, titles, counts, chosen) {
  if (chosen && !titles.has(chosen)) titles = new Map([...titles, [chosen, chosen]]);
  select.length = Math.min(select.length, titles.size + 1);
  [...titles].forEach(([key, title], n) => {
    const option = select.options[n + 1] ?? select.appendChild(new Option());
    Object.assign(option, { value: key, text: `${title} (${thousands(counts.get(key) ?? 0)})` });
  });
  select.value = chosen;
  select.parentElement.hidden = !titles.size;
}

function caseTable(section) {
  const part = (selector) => section.querySelector(selector);
  const { signs, fell, cases } = JSON.parse(part("script").textContent);
  const lines = part("template").content.textContent.split("\n");
  const [table, search, status] = ["table", "input", "[role=status]"].map(part);
  const [show, tag, previous, next] = ["show", "tag", "previous", "next"].map((name) => part(`[name=${name}]`));
  const headers = [...table.tHead.rows[0].cells];
  const names = headers.slice(2).map((header) => header.textContent);
  const sortKeys = ["case", "state", ...names.map((name) => `metric:${name}`)];
  const worseKeys = names.map((name) => `worse:${name}`);
  const gate = section.dataset.gate;
  let view; // what the address says
  let matching;
  let find;

  cases.forEach((found, place) => {
    const lost = (metric) => Number(found.scores[metric][2]) * signs[metric] < 0;
    found.place = place;
    found.keys = [found.state, ...found.flags, ...worseKeys.filter((_, metric) => lost(metric))];
    if (fell.some(lost)) found.keys.push("fell");
  });
  const present = counted(cases, (found) => found.keys);
  const several = names.length > 1;
  const choices = new Map([
    ...(fell.length > 1 ? [["fell", "worse on a metric that regressed"]] : []),
    ...names.map((name, n) => [worseKeys[n], `worse on ${name}`]).filter(([key]) => present.has(key)),
    ...[...present.keys()]
      .filter((key) => key !== "fell" && !worseKeys.includes(key) && (several || key !== "worse"))
      .map((key) => [key, { worse: "worse, and better on none", mixed: "mixed: worse and better" }[key] ?? key]),
  ]);
  const tagsOf = (found) => (found.tags.length > 1 ? new Set(found.tags) : found.tags);
  const tags = new Map([...counted(cases, tagsOf).keys()].sort(byName).map((name) => [name, name]));

  const parsed = (found) => (found.parts ??= JSON.parse(lines[found.place]));

  function searchable(found) {
    if (found.searchable === undefined) {
      const { calls = [], ...labelled } = parsed(found);
      const texts = Object.values(labelled).flatMap((pairs) => pairs.map(([, text]) => text));
      found.searchable = [found.id, ...texts, ...calls.flat()].join("\n").toLowerCase();
    }
    return found.searchable;
  }

  function caseRows(found) {
    const parts = parsed(found);
    const name = element("button", { type: "button" }, ...marked(found.id, { found: find(found.id) }));
    const scores = found.scores.map((own, index) => scoreCell(own, signs[index]));
    // A narrow screen has no room for columns, and shows these instead.
    scores.forEach((cell, index) => (cell.dataset.label = names[index]));
    const chips = element("td", {}, ...[found.state, ...found.flags].map(chip));
    const top = element("tr", {}, element("th", { scope: "row" }, name), chips, ...scores);
    const rows = element("tbody", { tabIndex: -1 }, top);
    const more = [...parts.more, ...(found.line ? [["Line", String(found.line)]] : [])];
    if (!more.length && Object.values(parts).every((pairs) => !pairs.length)) {
      name.replaceWith(...name.childNodes); // from a score file: there is nothing to open
      return rows;
    }
    const cell = element("td", { colSpan: signs.length + 2 });
    const fill = () => {
      const open = view.cases.includes(found.id);
      name.setAttribute("aria-expanded", open);
      cell.replaceChildren(textsOf({ ...parts, more }, find, !open));
    };
    name.onclick = () => {
      const others = view.cases.filter((id) => id !== found.id);
      view.cases = others.length < view.cases.length ? others : [...others, found.id];
      fill();
      remember();
    };
    fill();
    rows.append(element("tr", {}, cell));
    return rows;
  }

  function draw(first = (view.page - 1) * PAGE, most = PAGE) {
    const shown = matching.slice(first, first + most);
    for (const rows of [...table.tBodies]) rows.remove();
    table.append(...shown.map(caseRows));
    const [from, to, all] = [first + 1, first + shown.length, matching.length].map(thousands);
    status.textContent = shown.length ? `${from} to ${to} of ${all}` : "No case matches.";
    // Not `disabled`, which would take the focus away from a keyboard user.
    previous.setAttribute("aria-disabled", first === 0);
    next.setAttribute("aria-disabled", first + most >= matching.length);
  }

  function select() {
    const words = view.q.toLowerCase().split(/\s+/).filter(Boolean);
    const found = cases.filter((one) => words.every((word) => searchable(one).includes(word)));
    const hasKey = (one) => !view.show || one.keys.includes(view.show);
    const tagged = found.filter((one) => !view.tag || one.tags.includes(view.tag));
    offer(show, choices, counted(tagged, (one) => one.keys), view.show);
    offer(tag, tags, counted(found.filter(hasKey), tagsOf), view.tag);
    find = finder(words);
    matching = tagged.filter(hasKey);
    const way = view.sort.startsWith("-") ? -1 : 1;
    const column = sortKeys.indexOf(view.sort.replace(/^-/, ""));
    const metric = worseKeys.indexOf(view.show);
    if (column >= 0) matching = sorted(matching, column, way, signs);
    else if (metric >= 0) matching = sorted(matching, metric + 2, 1, signs);
    for (const header of headers) header.removeAttribute("aria-sort");
    headers[column]?.setAttribute("aria-sort", way < 0 ? "descending" : "ascending");
  }

  function remember(inPlace = false) {
    const { cases: open, page, ...filters } = view;
    const pairs = [...Object.entries(filters), ["page", page > 1 && page], ...open.map((id) => ["case", id])];
    written = `#${new URLSearchParams([["gate", gate], ...pairs.filter(([, value]) => value)])}`;
    location[inPlace ? "replace" : "assign"](written);
  }

  function change(changes, inPlace) {
    view = { ...view, page: 1, cases: [], ...changes };
    if (!changes.page) select();
    draw();
    remember(inPlace);
  }

  // Shows what the address says, and returns the rows of the case that it opens last.
  function follow(address) {
    const own = address.get("gate") === gate;
    const [show, tag, q, sort, page] = ["show", "tag", "q", "sort", "page"].map((key) => (own && address.get(key)) || "");
    const unfolded = !own && "unfolded" in section.dataset ? cases.slice(0, PAGE).map((found) => found.id) : [];
    view = { show, tag, q, sort, cases: own ? address.getAll("case") : unfolded };
    search.value = q;
    select();
    const place = own ? matching.findIndex((found) => found.id === view.cases.at(-1)) : -1;
    const wanted = place < 0 ? parseInt(page) || 1 : Math.floor(place / PAGE) + 1;
    view.page = Math.max(1, Math.min(wanted, Math.ceil(matching.length / PAGE)));
    draw();
    return table.tBodies[place % PAGE];
  }

  function turn(by) {
    if ((by < 0 ? previous : next).getAttribute("aria-disabled") === "true") return;
    change({ page: view.page + by });
    section.scrollIntoView();
    focusOn(table.tBodies[0]);
  }

  search.oninput = () => change({ q: search.value }, Boolean(view.q && search.value));
  show.onchange = () => change({ show: show.value });
  tag.onchange = () => change({ tag: tag.value });
  // Each press goes on: ascending, descending, then worst first again.
  headers.forEach((header, column) => {
    const key = sortKeys[column];
    header.firstElementChild.onclick = () => change({ sort: view.sort === key ? `-${key}` : view.sort === `-${key}` ? "" : key });
  });
  previous.onclick = () => turn(-1);
  next.onclick = () => turn(1);
  addEventListener("beforeprint", () => draw(0, MOST_PRINTED));
  addEventListener("afterprint", () => draw());
  part(".live").hidden = false;

  const worst = section.parentElement.querySelector(".worst");
  if (worst) {
    const href = `#${new URLSearchParams({ gate, case: cases[0].id })}`;
    const link = Object.assign(worst.querySelector("a"), { href, textContent: cases[0].id });
    const lost = cases[0].scores.map(([before, now], n) => `${names[n]} ${before} → ${now}`).filter((_, n) => cases[0].keys.includes(worseKeys[n]));
    link.after(" ", ...cases[0].flags.map(chip), element("span", { className: "aside" }, lost.slice(0, 3).join(", ")));
    worst.append(textsOf(parsed(cases[0]), () => [], true));
    worst.hidden = false;
  }
  return follow;
}

function focusOn(rows) {
  (rows.querySelector("button") ?? rows).focus({ preventScroll: true });
}

const tables = new Map();
let written = null; // the last address that a table set itself

// A folded gate's cases are not even parsed until it is opened.
function showTable(section, address) {
  if (!tables.has(section)) tables.set(section, caseTable(section));
  return tables.get(section)(address);
}

function followAddress() {
  if (location.hash === written) return;
  written = null;
  const address = new URLSearchParams(location.hash.slice(1));
  const fold = document.getElementById(address.has("gate") ? `gate-${address.get("gate")}` : location.hash.slice(1))?.closest("details");
  if (fold) fold.open = true;
  let target;
  for (const section of document.querySelectorAll(".case-table")) {
    if (section.closest("details:not([open])") && !tables.has(section)) continue;
    const rows = showTable(section, address);
    if (section.dataset.gate === address.get("gate")) target = rows ?? section;
  }
  (target ?? document.getElementById(location.hash.slice(1)))?.scrollIntoView();
  if (target?.tagName === "TBODY") focusOn(target);
}

for (const section of document.querySelectorAll("details .case-table")) {
  const fold = section.closest("details");
  fold.addEventListener("toggle", () => fold.open && !tables.has(section) && showTable(section, new URLSearchParams()));
}
addEventListener("hashchange", followAddress);
followAddress();

addEventListener("click", (event) => {
  // A link to the place that the address already holds fires no event of its own.
  if (event.target.closest("a")?.hash !== location.hash) return;
  written = null;
  followAddress();
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  const boxes = [...document.querySelectorAll(".gate input")].filter(
    (box) => !box.closest("details:not([open])"),
  );
  // That of the gate being read: the first whose table has not scrolled out above.
  const box = boxes.find((b) => b.closest(".case-table").getBoundingClientRect().bottom > 0) ?? boxes.at(-1);
  if (!box) return;
  event.preventDefault();
  box.focus();
});
