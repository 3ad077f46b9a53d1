// DOM construction. A string child is always text, never markup.

function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

export function html(tag, attributes = {}, ...children) {
  return fillElement(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fillElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function replaceContent(element, ...children) {
  element.textContent = "";
  return fillElement(element, {}, children);
}

export function createSection(title, controls, ...content) {
  const header = html("header", {}, html("h2", {}, title), html("div", { class: "controls" }, controls));
  return html("section", { "aria-label": title }, header, content);
}

export const createCaption = (...text) => html("p", { class: "caption" }, text);
export const createColumns = (...sections) => html("div", { class: "columns" }, sections);
export const createClippedText = (text) => html("span", { class: "clip", title: text }, text);

export function createButton(label, onclick, description) {
  return html("button", { type: "button", onclick, "aria-label": description, title: description }, label);
}

// Calls `onSelect` with the index of the selected option.
export function createMenu(label, options, onSelect, initial = 0) {
  const onchange = () => onSelect(select.selectedIndex);
  const items = options.map((text) => html("option", {}, text));
  const select = html("select", { onchange, "aria-label": label }, items);
  select.selectedIndex = initial;
  return html("label", {}, label, select);
}

// A heading over [name, value] pairs. Pairs with no value are left out.
export function createDetailList(title, pairs) {
  const rows = pairs.filter(([, value]) => value);
  return [
    html("p", { class: "detail-title" }, title),
    html("dl", { class: "detail-list" }, rows.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
  ];
}
