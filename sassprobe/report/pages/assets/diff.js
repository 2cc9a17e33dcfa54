// The page of `diff`. A narrow window has one column, with each old instruction above its new one.

const STATE_STYLES = {removed: "fail", worse: "fail", changed: "skipped", added: "skipped"};
const SIDES = [["old", "\u2212"], ["new", "+"]];

// A detail's first word, as in "worse: spills 0 -> 8 bytes", colours it.
function detailNode(line) {
  const [, word, rest] = line.match(/^(worse|lint|better|trade|skipped): (.*)$/s) ?? [];
  const style = {worse: "fail", lint: "slow", better: "pass", trade: "waived", skipped: "skipped"}[word];
  return element("li", {}, word ? [badge(style, word), " ", rest] : line);
}

function rowNodes(rows) {
  const hasMainLoop = rows.some(row => row.inMainLoop), lastSource = {};
  const side = (row, [name, sign]) => {
    if (!row[name]) return div("side empty");
    const [address, text, source] = row[name], isNewSource = source !== lastSource[name];
    lastSource[name] = source;
    return div(`side ${name}`, isNewSource && source && div("source", source),
      div("code", span("address", `${sign} ${hex(address)}`), span("instruction", text)));
  };
  return rows.map((row, n) => [
    hasMainLoop && row.inMainLoop !== rows[n - 1]?.inMainLoop && div("region", row.inMainLoop ? "In the main loop" : "Elsewhere"),
    SIDES.map(which => side(row, which)),
  ]);
}

function changeNode({state, label, signature, arch, details, rows, leftOut}) {
  const headings = SIDES.map(([name, sign], n) =>
    div(`heading ${name}`, element("b", {}, `${sign} ${n ? "New" : "Old"}: `), data.sides[n]));
  return element("section", {className: "chart change"},
    element("h2", {}, badge(STATE_STYLES[state], state), " ", label, " ", span("faint", arch)),
    signatureNode(signature, label),
    details.length && element("ul", {className: "details"}, details.map(detailNode)),
    rows.length && div("sides", headings, rowNodes(rows)),
    leftOut && element("p", {className: "left-out faint"}, leftOut));
}

byId("main").append(element("div", {id: "charts"},
  element("p", {className: "faint"}, `Old: ${data.sides[0]}. New: ${data.sides[1]}. ${data.leftOut}`),
  data.changes.map(changeNode)));
