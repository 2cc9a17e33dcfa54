// Charts, one below the other. Each is a list of parts, which pages/charts.py makes.

function barNode({share, text}) {
  if (share === null) return span("no-bar", text);
  const filled = element("div", {style: `width: ${Math.min(100, 100 * share)}%`});
  return div("bar", div("track", filled), span("figure", text));
}

// A narrow window stacks a row's cells, and then each shows its column's name.
function tableNode({columns, rows}) {
  const cell = (content, n) => {
    const [name, kind] = columns[n];
    const node = element("td", {className: `${kind}-cell`}, kind === "bar" ? barNode(content) : content);
    node.dataset.column = name;
    return node;
  };
  const isSimple = columns.length <= 3;
  return rows.length && element("table", {className: `figures ${isSimple ? "simple" : ""}`},
    element("thead", {}, element("tr", {}, columns.map(([name, kind]) => element("th", {className: `${kind}-cell`}, name)))),
    element("tbody", {}, rows.map(row => element("tr", {}, row.map(cell)))));
}

const PARTS = {
  verdict: ({text, status}) => element("p", {className: `verdict ${status}`}, text),
  sentences: ({lines}) => lines.length && element("ul", {}, lines.map(line => element("li", {}, line))),
  table: tableNode,
};

// A page may bring its own kinds of part.
function showCharts(ownParts = {}) {
  const partNode = part => {
    const node = {...PARTS, ...ownParts}[part.kind](part);
    return node && [part.title && element("h3", {}, part.title), node];
  };
  byId("main").append(element("div", {id: "charts"}, data.charts.map(({title, subtitle, parts}) =>
    element("section", {className: "chart"}, element("h2", {}, title), subtitle && div("faint", subtitle), parts.map(partNode)))));
}
