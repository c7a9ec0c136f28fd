// What the other files share: small helpers, elements, and lists that take one Tab stop.
const SIDES = ["code", "text"];
const number = (count) => count.toLocaleString("en");
const upTo = (count) => [...Array(count).keys()];

// Returns a function that computes again only when its first argument changes.
function lastOnly() {
  let [key, value] = [];
  return (parts, compute) => {
    if (key !== JSON.stringify(parts)) [key, value] = [JSON.stringify(parts), compute()];
    return value;
  };
}

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children); // a string is only ever text
  return element;
}

const part = (name, ...children) => make("div", { className: `nc-${name}` }, ...children);
const button = (label, onclick, more = {}) => make("button", { type: "button", onclick, ...more }, label);

// A list of rows. Each has a `label`, a `value` to stand before it, and what to do to `choose` it or `point` at it.
function rowList(name, rows) {
  const list = make("ol", { className: "nc-list", ariaLabel: name });
  list.onkeydown = (event) => {
    const item = event.target.closest("li");
    const steps = {
      ArrowDown: item.nextSibling,
      ArrowUp: item.previousSibling,
      Home: list.firstChild,
      End: list.lastChild,
    };
    if (!(event.key in steps)) return;
    event.preventDefault();
    steps[event.key]?.firstChild.focus();
  };
  addRows(list, rows);
  return list;
}

function addRows(list, rows) {
  for (const { label, value = "", choose, point = () => {} } of rows) {
    const link = button(make("span", { className: "nc-value" }, value), choose, { title: label });
    link.append(label);
    link.tabIndex = list.firstChild ? -1 : 0;
    link.onmouseenter = () => point(true);
    link.onfocus = () => point(link.matches(":focus-visible"));
    link.onmouseleave = link.onblur = () => point(false);
    list.append(make("li", {}, link));
  }
}
