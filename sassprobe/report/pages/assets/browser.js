// A list that can be filtered, beside the details of one of its items. A narrow window shows one of
// the two at a time. The address names both, as in #findings/12, so links and Back work.
//
// A view has:
//   name, noun, items     its name in the address, what one item is called, and the items in order
//   searched(item)        the text in which the filter's words are looked for
//   menus                 for each: its name, its [value, label] options, and matches(item, value, chosen)
//   holds(item, id)       whether this item has the link with this id
//   list(items, chosen)   a node with an element of class "row" for each item, and links in them
//   detail(id)            the nodes that a link opens

const ITEMS_PER_PAGE = 200;
const wideWindow = matchMedia("(min-width: 900px)");

function browse(views, firstView) {
  const tabs = element("nav", {id: "tabs"}, views.length > 1 && views.map(({name, noun, items}) =>
    element("a", {href: `#${name}`}, plural(items.length, noun))));
  const search = element("input", {id: "filter", type: "search", ariaLabel: "Function or file",
    placeholder: "Function or file (press /)"});
  const menus = span("menus");
  const previous = element("button", {id: "previous"}, "Previous");
  const next = element("button", {id: "next"}, "Next");
  const count = element("span", {id: "count", className: "faint", ariaLive: "polite"});
  const list = element("section", {id: "list", ariaLabel: "List"});
  const detail = element("section", {id: "detail", ariaLabel: "Details", tabIndex: 0});
  document.body.classList.add("browser");
  byId("main").append(
    element("div", {id: "controls"}, tabs, search, menus, count, previous, next),
    element("div", {id: "panes"}, list, detail));

  let view = null, matching = [], page = 0;
  const links = () => [...list.querySelectorAll("a")];
  const currentLink = () => list.querySelector("a[tabindex='0']");
  const chosen = () => Object.fromEntries([...menus.children].map(menu => [menu.name, menu.value]));
  const idOf = link => Number(link.hash.split("/")[1]);

  // One link takes the Tab key's stop, and the arrow keys reach the others.
  function setCurrent(link) {
    for (const other of links()) {
      other.tabIndex = other === link ? 0 : -1;
      other.ariaCurrent = other === link ? "true" : null;
    }
  }

  function open(id) {
    const back = element("a", {href: `#${view.name}`, className: "back"}, `\u2190 All ${view.noun}s`);
    detail.replaceChildren(div("", back, view.detail(id)));
    detail.scrollTop = 0;
    setCurrent(links().find(link => idOf(link) === id) ?? links()[0]);
  }

  function showPage(number) {
    page = number;
    const first = page * ITEMS_PER_PAGE, shown = matching.slice(first, first + ITEMS_PER_PAGE);
    const isPaged = matching.length > ITEMS_PER_PAGE;
    list.replaceChildren(view.list(shown, chosen()));
    list.scrollTop = 0;
    count.textContent = isPaged
      ? `${counted(first + 1)}\u2013${counted(first + shown.length)} of ${plural(matching.length, view.noun)}`
      : `${counted(matching.length)} of ${plural(view.items.length, view.noun)}`;
    previous.hidden = next.hidden = !isPaged;
    previous.disabled = page === 0;
    next.disabled = first + ITEMS_PER_PAGE >= matching.length;
    const firstLink = list.querySelector(".row:first-child :is(a.error, a.fail)") ?? links()[0];
    if (firstLink) open(idOf(firstLink));
    else detail.replaceChildren();
  }

  function applyFilters() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean), values = chosen();
    const hasWords = item => {
      const text = words.length ? view.searched(item).toLowerCase() : "";
      return words.every(word => text.includes(word));
    };
    matching = view.items.filter(item => hasWords(item)
      && view.menus.every(menu => !values[menu.name] || menu.matches(item, values[menu.name], values)));
    showPage(0);
  }

  function switchTo(other) {
    view = other;
    document.body.dataset.view = view.name;
    for (const tab of tabs.children) tab.ariaCurrent = tab.hash === `#${view.name}` ? "page" : null;
    menus.replaceChildren(...view.menus.filter(menu => menu.options.length > 1).map(({name, options}) =>
      element("select", {id: name, name, ariaLabel: name},
        [["", `any ${name}`], ...options].map(([value, label]) => element("option", {value}, label)))));
    applyFilters();
  }

  function followAddress() {
    const [name, idText] = location.hash.slice(1).split("/"), id = Number(idText);
    const wanted = views.find(candidate => candidate.name === name) ?? firstView;
    if (wanted !== view) switchTo(wanted);
    const wasReading = document.body.classList.contains("reading");
    const isReading = view.items.some(item => view.holds(item, id));
    document.body.classList.toggle("reading", isReading);
    if (isReading) {
      const itsPage = Math.floor(matching.findIndex(item => view.holds(item, id)) / ITEMS_PER_PAGE);
      if (itsPage >= 0 && itsPage !== page) showPage(itsPage);
      open(id);
      currentLink()?.scrollIntoView({block: "nearest"});
      if (!wideWindow.matches) detail.focus();
    } else if (wasReading && !wideWindow.matches) {
      currentLink()?.focus();
    }
  }

  function turnPage(step) {
    showPage(page + step);
    const rows = list.querySelectorAll(".row");
    moveTo(rows[step > 0 ? 0 : rows.length - 1].querySelector("a"));
  }

  function moveTo(link) {
    if (!link) return;
    link.focus();
    setCurrent(link);
    if (wideWindow.matches) location.replace(link.hash);
  }

  function moveDown(link, step) {
    const rows = [...list.querySelectorAll(".row")], row = rows[rows.indexOf(link.closest(".row")) + step];
    const sameColumn = row?.cells?.[link.parentNode.cellIndex].querySelector("a");
    if (row) moveTo(sameColumn ?? row.querySelector("a"));
    else if (!(step > 0 ? next : previous).disabled) turnPage(step);
  }

  function moveAcross(link, step) {
    const inRow = [...link.closest(".row").querySelectorAll("a")];
    moveTo(inRow[inRow.indexOf(link) + step]);
  }

  function actionFor({key, target}) {
    if (target.tagName === "A" && list.contains(target)) {
      const inList = {
        ArrowDown: () => moveDown(target, 1),
        ArrowUp: () => moveDown(target, -1),
        ArrowRight: () => moveAcross(target, 1),
        ArrowLeft: () => moveAcross(target, -1),
        Enter: () => { target.click(); detail.focus(); },
      };
      if (inList[key]) return inList[key];
    }
    if (target === search) return ["Enter", "ArrowDown"].includes(key) && (() => currentLink()?.focus());
    if (key === "/") return () => search.select();
    if (key === "Escape" && detail.contains(target)) {
      return () => wideWindow.matches ? currentLink()?.focus() : detail.querySelector(".back").click();
    }
  }

  document.onkeydown = event => {
    const action = !(event.ctrlKey || event.metaKey || event.altKey) && actionFor(event);
    if (action) {
      event.preventDefault();
      action();
    }
  };
  // A link to the address that is already there changes nothing, so it is followed here.
  list.onclick = event => { if (event.target.closest("a")?.hash === location.hash) followAddress(); };
  search.oninput = menus.onchange = applyFilters;
  previous.onclick = () => showPage(page - 1);
  next.onclick = () => showPage(page + 1);
  window.onhashchange = followAddress;
  followAddress();
}
