// A function's heading, and its instructions beside their source.

const CONTEXT = 3, SHORT_LISTING = 40, LONG_LISTING = 2000;
const string = number => data.strings[number];

function functionHeading(func) {
  const label = string(func.label), signature = string(func.signature);
  return [
    element("h2", {}, label),
    div("faint", dotted(string(func.file), func.arch)),
    signatureNode(signature, label),
  ];
}

// `marks` has a status for some addresses. A long listing is folded around the `wanted` ones.
function listingOf(func, marks, wanted) {
  if (!func.listing) {
    const places = wanted.length ? `It is at ${wanted.slice(0, 8).map(hex).join(", ")}. ` : "";
    return div("absent", `${places}This page had no room for the listing. To see it, run:`,
      element("pre", {}, func.command));
  }
  const {lines, loops, notes} = func.listing;
  const hasSource = lines.some(([, , , place]) => string(place));

  function rowsOf(start, end) {
    return lines.slice(start, end).map(([address, depth, text, place, source], offset) => {
      const mark = marks.get(address), before = offset > 0 && lines[start + offset - 1];
      const isSameSource = before && before[3] === place && !(mark && !marks.has(before[0]));
      const quote = `${string(place)}  ${string(source)}`;
      return [
        loops.filter(loop => loop[0] === address).map(([, level, title]) =>
          element("div", {className: "loop-title", style: `--depth: ${level - 1}`}, title)),
        element("div", {className: `line ${mark ? `hit ${mark}` : ""}`, style: `--depth: ${depth}`},
          span("address", hex(address)),
          span(`instruction ${depth ? "loop" : ""}`, string(text)),
          notes && span("note", string(notes[start + offset])),
          hasSource && !isSameSource && element("span", {className: "source", title: quote}, quote.trim())),
      ];
    });
  }

  function fold(start, end) {
    const button = element("button", {className: "fold"}, `Show ${plural(end - start, "more instruction")}`);
    button.onclick = () => {
      const rows = element("div", {tabIndex: -1}, rowsOf(start, end));
      button.replaceWith(rows);
      rows.focus({preventScroll: true});
    };
    return button;
  }

  const parts = [];
  let done = 0;
  for (const [start, end] of visibleRanges(lines, new Set(wanted))) {
    parts.push(start > done && fold(done, start), rowsOf(start, end));
    done = end;
  }
  // A column is as wide as its longest text, but leaves room for the source.
  const column = (texts, mostPercent) =>
    `min(${texts.reduce((most, text) => Math.max(most, string(text).length), 0) + 3}ch, ${mostPercent}%)`;
  const code = lines.map(([, , text]) => text);
  const columns = notes ? `${column(code, 38)} ${column(notes, 26)}` : column(code, hasSource ? 46 : 90);
  return element("div", {className: "listing", style: `--columns: ${columns}`},
    parts, done < lines.length && fold(done, lines.length),
    element("p", {className: "legend faint"},
      loops.length && "A blue bar marks the instructions of a loop. ",
      !hasSource && "For source lines, build it with -lineinfo."));
}

// The [start, end) of each stretch of lines that is not folded.
function visibleRanges(lines, wanted) {
  if (lines.length <= SHORT_LISTING || !wanted.size) return [[0, Math.min(lines.length, LONG_LISTING)]];
  const ranges = [];
  lines.forEach(([address], index) => {
    if (!wanted.has(address)) return;
    const start = index - CONTEXT, end = Math.min(lines.length, index + CONTEXT + 1), last = ranges.at(-1);
    if (last && start <= last[1] + CONTEXT) last[1] = end;
    else ranges.push([start <= CONTEXT ? 0 : start, end]);
  });
  return ranges;
}
