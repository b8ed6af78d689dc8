// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

// Presses closer than this, in milliseconds, are meant as one.
export const DOUBLE_CLICK = 600;

export const byId = (id) => document.getElementById(id);

const nodes = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Changes only what differs, so that focus, selection and scrolling outlast an update.
// An element may so be kept in place of its new twin: listen for events on `parent`.
export function fill(parent, ...children) {
  const wanted = html("div", {}, children);
  copyChildren(parent, wanted);
}

function copyChildren(to, from) {
  const [olds, news] = [[...to.childNodes], [...from.childNodes]];
  olds.slice(news.length).forEach((old) => old.remove());
  news.forEach((wanted, index) => {
    const old = olds[index];
    if (!old) to.append(wanted);
    else if (old.nodeName !== wanted.nodeName) old.replaceWith(wanted);
    else if (!old.isEqualNode(wanted)) copy(old, wanted);
  });
}

function copy(to, from) {
  if (to.nodeType === Node.TEXT_NODE) {
    to.data = from.data;
    return;
  }
  for (const name of to.getAttributeNames()) if (!from.hasAttribute(name)) to.removeAttribute(name);
  for (const { name, value } of from.attributes) to.setAttribute(name, value);
  copyChildren(to, from);
}

export const problem = (error) => html("p", { class: "notice bad", role: "alert" }, error.message);
