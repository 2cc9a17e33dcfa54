// The page of `show`.

function functionsView() {
  const items = data.functions.map((func, id) => ({func, id}));
  const row = ({func, id}) => element("li", {className: "row"}, element("a", {href: `#functions/${id}`},
    div("card-head", element("b", {className: "name"}, string(func.label)), func.spills && badge("slow", "spills"),
      span("cost faint", func.arch)),
    div("small", func.figures),
    div("small faint", func.mix)));

  function detail(id) {
    const {func} = items[id];
    return [functionHeading(func), element("pre", {className: "about"}, func.about ?? func.figures), listingOf(func, new Map(), [])];
  }

  return {
    name: "functions", noun: "function", items, detail,
    searched: ({func}) => `${string(func.signature)} ${string(func.file)}`,
    menus: [{
      name: "arch",
      options: distinct(items.map(({func}) => func.arch)).map(arch => [arch, arch]),
      matches: ({func}, arch) => func.arch === arch,
    }],
    holds: (item, id) => item.id === id,
    list: shown => element("ol", {className: "items"}, shown.map(row)),
  };
}

if (data.functions.length) {
  const view = functionsView();
  browse([view], view);
}
