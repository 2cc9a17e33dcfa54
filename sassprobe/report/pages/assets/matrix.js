// The matrix of functions by arch. A row has a function's number, or null, for each column.

const STATUS_FILTERS = {error: "has an error", fail: "has a failure", skipped: "has a skip",
  hint: "has a hint", waived: "has a waiver", pass: "passed everything"};

function matrixView() {
  const functionsIn = row => row.filter(number => number !== null).map(number => data.functions[number]);
  const cardsUnder = (func, rule) => cardsOf(func).filter(card => !rule || card.rule === rule);
  const rowCards = (row, rule) => functionsIn(row).flatMap(func => cardsUnder(func, rule));

  function hasStatus(row, status, {rule}) {
    const statuses = rowCards(row, rule).map(card => card.status);
    const isAllPassed = statuses.every(other => other === "pass" || other === "n/a");
    return statuses.includes(status) && (status !== "pass" || isAllPassed);
  }

  // With a rule chosen, a cell has the status of that rule alone.
  function cell(number, column, rule) {
    const status = number !== null && cardsUnder(data.functions[number], rule)[0]?.status;
    return element("td", {}, status && element("a", {href: `#functions/${number}`, className: status,
      ariaLabel: `${string(data.functions[number].label)}, ${data.columns[column][0]}: ${status}`}, status));
  }

  function list(rows, {rule}) {
    const heading = element("tr", {}, element("th", {}, "function"),
      data.columns.map(([arch, toolkit]) => element("th", {}, arch, toolkit && element("small", {}, toolkit))));
    return element("table", {id: "matrix"}, element("thead", {}, heading), element("tbody", {}, rows.map(row => {
      const [func] = functionsIn(row);
      return element("tr", {className: "row"},
        element("th", {title: string(func.signature), className: "name"},
          string(func.label), element("small", {}, string(func.file))),
        row.map((number, column) => cell(number, column, rule)));
    })));
  }

  function detail(number) {
    const func = data.functions[number], cards = cardsOf(func), code = div("");
    const isQuiet = card => card.status === "pass" && card.rule.startsWith("lint ");
    const quiet = cards.filter(isQuiet).map(card => card.rule.replace("lint ", ""));
    const mark = (marked, wanted) =>
      code.replaceChildren(listingOf(func, marksOf(marked), wanted.flatMap(card => card.addresses ?? [])));
    const pointer = card => func.listing && card.addresses && element("button", {className: "pointer", onclick: () => {
      mark([card], [card]);
      code.querySelector(".hit")?.scrollIntoView({block: "center"});
    }}, `Show ${plural(card.addresses.length, "instruction")}`);
    mark(cards, cards.filter(card => card.status !== "pass"));
    return [
      functionHeading(func),
      cards.filter(card => !isQuiet(card)).map(card => cardNode(card, pointer(card))),
      quiet.length && cardNode({status: "pass", rule: "lint", text: quiet.join(", ")}),
      code,
    ];
  }

  const present = new Set(data.cards.map(card => card.status));
  return {
    name: "functions", noun: "function", items: data.rows, list, detail,
    searched: row => functionsIn(row).map(func => `${string(func.signature)} ${string(func.file)}`).join(" "),
    menus: [
      {name: "rule", options: distinct(data.cards.map(card => card.rule)).sort().map(rule => [rule, rule]),
        matches: (row, rule) => rowCards(row, rule).length > 0},
      {name: "status", options: Object.entries(STATUS_FILTERS).filter(([status]) => present.has(status)),
        matches: hasStatus},
    ],
    holds: (row, number) => row.includes(number),
  };
}
