// Builds and updates the page. Strings only ever become text nodes and attributes.

const svgTags = new Set(['svg', 'path']);

// h makes an element. The tag may name classes, as in 'div.card.wide'. If the
// first argument is a plain object, it has attributes, handlers and a style.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(properties)) {
    if (key === 'style') Object.entries(value).forEach(([name, v]) => element.style.setProperty(name, v));
    else if (key.startsWith('on')) element[key] = value;
    else if (value !== false) element.setAttribute(key, value === true ? '' : value);
  }
  element.append(...nodesOf(children));
  return element;
}

function nodesOf(children) {
  return children.flat(Infinity).filter(c => c || c === 0).map(c => (c instanceof Node ? c : new Text(c)));
}

// show gives parent these children. It changes the present ones in place, so
// that a refresh disturbs no click, focus or selection. Of handlers, only
// onclick is brought up to date.
export function show(parent, ...children) {
  const wanted = nodesOf(children);
  const present = [...parent.childNodes];
  present.slice(wanted.length).forEach(node => node.remove());
  wanted.forEach((node, i) => (present[i] ? change(present[i], node) : parent.append(node)));
}

function change(node, wanted) {
  if (node.nodeName !== wanted.nodeName) return node.replaceWith(wanted);
  if (node instanceof Text) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else if (name === 'style') node.style.cssText = value; // The policy forbids setting the attribute.
    else node.setAttribute(name, value);
  }
  node.onclick = wanted.onclick;
  show(node, [...wanted.childNodes]);
}
