// The ranked list of findings. Each has the [function, card] of every instance and arch that shares it.

function findingsView() {
  const items = data.findings.map((pairs, index) => {
    const instances = pairs.map(([func, card]) => ({func: data.functions[func], card: data.cards[card]}));
    return {id: index + 1, instances, ...instances[0]};
  });
  const checkOf = item => item.card.rule.replace(/^lint /, "");
  const optionsBy = key => {
    const counts = new Map();
    for (const item of items) counts.set(key(item), (counts.get(key(item)) ?? 0) + 1);
    return [...counts].map(([value, count]) => [value, `${value} (${counted(count)})`]);
  };

  function row(item) {
    const {id, func, card, instances} = item;
    const others = distinct(instances.map(instance => instance.func.label)).length - 1;
    const archs = distinct(instances.map(instance => instance.func.arch))
      .sort((a, b) => a.localeCompare(b, "en", {numeric: true})).join(", ");
    return element("li", {className: "row"}, element("a", {href: `#findings/${id}`},
      div("card-head", span("faint", `${id}.`), groupBadge(card), element("b", {}, checkOf(item)),
        span("cost", card.cost ?? card.where)),
      div("name", string(func.label), others && span("faint", ` and ${counted(others)} more`)),
      div("faint name", dotted(card.place ?? string(func.file), archs)),
      div("clipped", card.text),
      card.cure && div("clipped faint", `Cure: ${string(card.cure[0])}`)));
  }

  function detail(id) {
    const {instances} = items[id - 1], heading = div(""), body = div("");
    const show = ({func, card}) => {
      heading.replaceChildren(...functionHeading(func).filter(Boolean));
      body.replaceChildren(cardNode(card), listingOf(func, marksOf([card]), card.addresses ?? []));
    };
    const menu = element("select", {id: "instance", onchange: () => show(instances[menu.selectedIndex])},
      instances.map(({func}) => element("option", {}, dotted(func.arch, string(func.label), string(func.file)))));
    show(instances[0]);
    const choice = element("label", {className: "choice"}, `${plural(instances.length, "function")} share it:`, menu);
    return [heading, instances.length > 1 && choice, body];
  }

  return {
    name: "findings", noun: "finding", items, detail,
    searched: item => item.instances.map(({func, card}) =>
      `${string(func.signature)} ${string(func.file)} ${card.place ?? ""}`).join(" "),
    menus: [
      {name: "group", options: optionsBy(item => item.card.group), matches: (item, group) => item.card.group === group},
      {name: "check", options: optionsBy(checkOf), matches: (item, check) => checkOf(item) === check},
    ],
    holds: (item, id) => item.id === id,
    list: shown => element("ol", {className: "items"}, shown.map(row)),
  };
}
