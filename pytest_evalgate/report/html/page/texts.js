"use strict";

// A case's texts, with their differences and a search's matches marked. They go in as text nodes.
const MOST_EDITS = 800;
const FOLDED = 260; // characters of a text, while its case is folded
const AROUND = 60;
// Chinese, Japanese and Thai have no spaces, so there a character is a word.
const WORD = /\s*(?:[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}]\p{M}*|(?:(?![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}])[\p{L}\p{N}\p{M}])+|\S[\p{M}\u200d]*)|\s+/gu;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// For each side, the places of the words that the other lacks, by Myers's algorithm (1986).
function edits(a, b) {
  const reached = [];
  const from = (d, k) => (k === -d || (k !== d && at(d - 1, k - 1) < at(d - 1, k + 1)) ? k + 1 : k - 1);
  const at = (d, k) => reached[d][(k + d) / 2];
  for (let d = 0; d <= MOST_EDITS; d++) {
    reached.push(new Int32Array(d + 1));
    for (let k = -d; k <= d; k += 2) {
      let x = d && at(d - 1, from(d, k)) + (from(d, k) < k);
      while (x < a.length && x - k < b.length && a[x] === b[x - k]) x++;
      reached[d][(k + d) / 2] = x;
      if (x < a.length || x - k < b.length) continue;
      const [gone, added] = [new Set(), new Set()];
      for (; d > 0; d--) {
        const last = from(d, k);
        if (last < k) gone.add(at(d - 1, last));
        else added.add(at(d - 1, last) - last);
        k = last;
      }
      return [gone, added];
    }
  }
  let [start, end] = [0, 0];
  const shorter = Math.min(a.length, b.length);
  while (start < shorter && a[start] === b[start]) start++;
  while (end < shorter - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  return [a, b].map((side) => new Set([...side.keys()].slice(start, side.length - end)));
}

// For each text, the ranges that differ. An empty range is where the other has more.
function differences(before, now) {
  const words = [before, now].map((text) => text.match(WORD) ?? []);
  let changed = edits(...words.map((side) => side.map((word) => word.trim())));
  const spacingAlone = !changed[0].size && !changed[1].size;
  if (spacingAlone) changed = edits(...words);
  const shared = words[0].length - changed[0].size;
  const fewer = Math.min(words[0].length, words[1].length);
  // Two different answers share a few small words by chance, which would only distract.
  const unlike = fewer > 3 ? shared < Math.min(40, 0.4 * fewer) : fewer && !shared && words.flat().length > 6;
  if (unlike && !spacingAlone) return [[], []];
  const ranges = [[], []];
  const [next, place] = [[0, 0], [0, 0]];
  while (next[0] < words[0].length || next[1] < words[1].length) {
    const differs = changed[0].has(next[0]) || changed[1].has(next[1]);
    for (const side of [0, 1]) {
      let run = differs ? "" : words[side][next[side]++];
      while (differs && changed[side].has(next[side])) run += words[side][next[side]++];
      const lead = spacingAlone || !run.trim() ? 0 : run.length - run.trimStart().length;
      if (differs) ranges[side].push([place[side] + lead, place[side] + run.length]);
      place[side] += run.length;
    }
  }
  return ranges;
}

function finder(words) {
  const literal = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(literal.sort((a, b) => b.length - a.length).join("|"), "gi");
  return (text) => (words.length ? [...text.matchAll(pattern)].map((m) => [m.index, m.index + m[0].length]) : []);
}

// The stretches of a folded text: those around what is marked, or else its start.
function excerpt(text, ranges) {
  if (text.length <= FOLDED) return [[0, text.length]];
  const edge = (place, way) => {
    for (let n = place; Math.abs(n - place) < 15 && n > 0 && n < text.length; n += way) {
      if (/\s/.test(text[way < 0 ? n - 1 : n])) return n;
    }
    const inPair = /[\udc00-\udfff]/.test(text[place] ?? "");
    return place < 15 ? 0 : Math.min(text.length, place + inPair);
  };
  const kept = [];
  let room = FOLDED;
  for (const [start, end] of ranges.length ? ranges : [[0, FOLDED]]) {
    const last = kept.at(-1);
    const from = Math.max(edge(start - AROUND, -1), last?.[1] ?? 0);
    const to = Math.max(from, edge(Math.min(end + AROUND, from + Math.max(room, 2 * AROUND)), 1));
    if (from === last?.[1]) last[1] = to;
    else kept.push([from, to]);
    if ((room -= to - from) <= 0) break;
  }
  return kept;
}

function marked(text, { changed = [], tag, found = [], folded = false }) {
  const stretches = folded ? excerpt(text, found.length ? found : changed) : [[0, text.length]];
  const within = (ranges, place) => ranges.some(([start, end]) => start <= place && place < end);
  const nodes = [];
  for (const [from, to] of stretches) {
    if (from > 0) nodes.push(nodes.length ? " … " : "… ");
    const cuts = [...new Set([from, to, ...changed.flat(), ...found.flat()])]
      .filter((cut) => from <= cut && cut <= to)
      .sort((a, b) => a - b);
    for (let n = 1; n < cuts.length; n++) {
      let node = text.slice(cuts[n - 1], cuts[n]);
      if (within(found, cuts[n - 1])) node = element("mark", {}, node);
      nodes.push(within(changed, cuts[n - 1]) ? element(tag, {}, node) : node);
    }
  }
  if (stretches.at(-1)[1] < text.length) nodes.push(" …");
  return nodes;
}

function block(className, label, nodes) {
  return element("div", { className }, element("dt", {}, label), element("dd", { dir: "auto" }, ...nodes));
}

function compared(before, now, find, folded) {
  const ranges = differences(before, now);
  return [before, now].map((text, side) =>
    marked(text, { changed: ranges[side], tag: side ? "ins" : "del", found: find(text), folded }),
  );
}

// An agent's steps: one column while both runs agree, and two from where they part.
function callBlocks(calls, find, folded) {
  const recorded = calls.some(([before]) => before);
  const parts = recorded ? calls.findIndex(([before, now]) => before !== now) : -1;
  const shared = (parts < 0 ? calls : calls.slice(0, parts)).map(([, now]) => now).join("\n");
  const blocks = [];
  if (shared && (!folded || find(shared).length)) {
    const label = !recorded ? "Calls" : parts < 0 ? "Calls, the same as before" : "Calls that both runs made";
    blocks.push(block("wide calls", label, marked(shared, { found: find(shared), folded })));
  }
  if (parts < 0) return blocks;
  const steps = calls
    .slice(parts)
    .filter((step, n) => !folded || n === 0 || find(step.join("\n")).length)
    .map((step) => compared(...step, find, folded).map((nodes, side) => element("p", {}, ...(step[side] ? nodes : ["(no call)"]))));
  const titles = ["Calls before, from where they part", "Calls now"].map((title) => element("b", {}, title));
  const grid = element("dd", {}, ...titles, ...steps.flat());
  return [...blocks, element("div", { className: "wide calls parted" }, element("dt", { hidden: true }, "Calls"), grid)];
}

function textsOf({ texts, reasons, more, details = [], calls = [] }, find, folded) {
  const plain = (className) => ([label, text]) => block(className, label, marked(text, { found: find(text), folded }));
  const wanted = ([, text]) => !folded || find(text).length;
  const { Before: before, Now: now } = Object.fromEntries(texts);
  let answers = texts.map(plain(""));
  if (before !== undefined && now !== undefined) {
    const pair =
      before === now
        ? [plain("")(["Before and now", now])]
        : compared(before, now, find, folded).map((nodes, side) => block("", side ? "Now" : "Before", nodes));
    answers = [...answers.slice(0, -2), ...pair];
  }
  return element(
    "dl",
    { className: `texts${folded ? " folded" : ""}` },
    ...answers,
    ...reasons.map(plain("wide")),
    ...callBlocks(calls, find, folded),
    ...more.filter(wanted).map(plain("")),
    ...details.filter(wanted).map((pair) => plain(pair[0] === "Log" ? "wide log" : "wide")(pair)),
  );
}

// A long setting that changed, such as a prompt.
for (const pair of document.querySelectorAll(".pair")) {
  const sides = [...pair.querySelectorAll("dd")];
  const texts = sides.map((side) => side.textContent);
  const draw = (folded) => compared(...texts, () => [], folded).forEach((nodes, n) => sides[n].replaceChildren(...nodes));
  draw(true);
  if (texts.every((text) => text.length <= FOLDED)) continue;
  const unfold = element("button", { type: "button", className: "link" }, "Show more of both");
  unfold.onclick = () => (draw(false), unfold.remove());
  pair.after(unfold);
}
