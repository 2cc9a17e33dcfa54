// The page of `time`: charts with a roofline, and the source with its costs.

// Both axes are logarithmic, and end on powers of ten.
function roofline({bandwidth, points}) {
  const WIDTH = 620, HEIGHT = 300, LEFT = 64, BOTTOM = 42, MARGIN = 14;
  const shape = (tag, attributes, ...children) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children.flat(2));
    return node;
  };
  const powers = values => {
    const logs = values.map(Math.log10), low = Math.floor(Math.min(...logs) - 0.2);
    return Array.from({length: Math.ceil(Math.max(...logs) + 0.2) - low + 1}, (_, n) => 10 ** (low + n));
  };
  const across = powers(points.flatMap(point => [point.intensity, point.peak / bandwidth]));
  const up = powers([across[0] * bandwidth, ...points.flatMap(point => [point.rate, point.peak])]);
  const along = (ticks, value) => Math.log(value / ticks[0]) / Math.log(ticks.at(-1) / ticks[0]);
  const x = value => LEFT + (WIDTH - LEFT - MARGIN) * along(across, value);
  const y = value => HEIGHT - BOTTOM - (HEIGHT - BOTTOM - MARGIN) * along(up, value);
  const label = (left, top, anchor, text) => shape("text", {x: left, y: top, "text-anchor": anchor}, text);
  const number = value => String(Number(value.toPrecision(3))), right = x(across.at(-1));
  return shape("svg", {class: "roofline", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Roofline"},
    across.map(tick => [shape("path", {class: "grid", d: `M${x(tick)} ${y(up[0])}V${y(up.at(-1))}`}),
      label(x(tick), HEIGHT - BOTTOM + 16, "middle", number(tick))]),
    up.map(tick => [shape("path", {class: "grid", d: `M${LEFT} ${y(tick)}H${right}`}),
      label(LEFT - 6, y(tick) + 4, "end", number(tick / 1e12))]),
    label((LEFT + right) / 2, HEIGHT - 6, "middle", "T operations a second, against operations for each byte of DRAM"),
    points.map(point => [
      shape("path", {class: "roof", d: `M${LEFT} ${y(across[0] * bandwidth)}L${x(point.peak / bandwidth)} ${y(point.peak)}H${right}`}),
      label(right - 4, y(point.peak) - 4, "end", `${point.label} peak`),
      shape("circle", {cx: x(point.intensity), cy: y(point.rate), r: 5}),
      label(x(point.intensity) + 9, y(point.rate) + 13, "start", point.label),
    ]));
}

function costedSource({columns, rows}) {
  const tint = share => `background: color-mix(in srgb, var(--fail) ${Math.round(100 * Math.sqrt(share))}%, transparent)`;
  const table = element("table", {className: "costs"},
    element("tr", {}, [...columns, "", ""].map(name => element("th", {}, name))),
    rows.map(row => element("tr", {style: tint(row.share)},
      [...row.cells, row.place, row.text].map(text => element("td", {}, text)))));
  return element("div", {className: "scrolls", tabIndex: 0}, table);
}

showCharts({roofline, source: costedSource});
