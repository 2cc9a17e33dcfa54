// What every page's script uses.

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// Children are only ever nodes or plain text, so no name can become markup. Empty ones are dropped.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const div = (className, ...children) => element("div", {className}, children);
const span = (className, ...children) => element("span", {className}, children);
const badge = (kind, text = kind) => span(`badge ${kind}`, text);
const counted = count => count.toLocaleString("en");
const plural = (count, noun) => `${counted(count)} ${noun}${count === 1 ? "" : "s"}`;
const hex = address => address.toString(16).padStart(4, "0");
const dotted = (...texts) => texts.filter(Boolean).join(" \u00b7 ");
const distinct = values => [...new Set(values)];

// A label may be short for a signature, which then stands below it in full.
const signatureNode = (signature, label) =>
  signature !== label && element("code", {className: "signature faint"}, signature);
