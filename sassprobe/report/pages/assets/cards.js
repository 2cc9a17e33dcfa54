// A card is one result of a function, or one finding.

const cardsOf = func => func.cards.map(number => data.cards[number]);
const styleOf = card => card.status === "fail" && card.group === "slow" ? "slow" : card.status;
const groupBadge = card => badge(styleOf(card), card.group ?? card.status);

function cardNode(card, ...actions) {
  const [cure, code] = card.cure?.map(string) ?? [];
  const isWaivedFinding = card.group && card.status === "waived";
  return div(`card ${styleOf(card)}`,
    div("card-head", isWaivedFinding && badge("waived"), groupBadge(card), element("code", {}, card.rule),
      span("faint", dotted(card.place, card.where)), !card.group && span("said", card.text), actions),
    card.group && div("said", card.text),
    card.details && div("said faint", card.details),
    card.why && div("said", element("b", {}, "Why: "), card.why),
    cure && div("said", element("b", {}, "Cure: "), cure),
    code && element("pre", {}, code));
}

// Where two cards point at one instruction, the first and worst one colours it.
function marksOf(cards) {
  return new Map([...cards].reverse().flatMap(card => (card.addresses ?? []).map(address => [address, styleOf(card)])));
}
