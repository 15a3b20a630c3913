// Building elements. Text always goes in as text, so no name can become markup.

/** Make an element. The tag may carry classes, as in "div.card.row". A property such as onclick is a listener. */
export function element(tagAndClasses, properties = {}, ...children) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  Object.assign(node, properties);
  fill(node, ...children);
  return node;
}

/** Replace an element's children. A child that is null or false is left out, and a list stands for its items. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter((child) => child !== null && child !== false));
}

/** Show a name so that one written from right to left cannot reorder the words around it. */
export function nameText(name) {
  return element("bdi", {}, name);
}

export function counted(count, singular, plural = `${singular}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

/** Turn one of the server's messages into a sentence. */
export function sentence(message) {
  const text = message.charAt(0).toUpperCase() + message.slice(1);
  return text.endsWith(".") ? text : `${text}.`;
}

export function heading(title, lead) {
  return element("header", {}, element("h1", {}, title), element("p.lead", {}, lead));
}

/** A card for a list that is empty, loading or broken. It says what to do next. */
export function message(title, text, ...actions) {
  return element("div.card.message.stack.tight", {}, element("h2", {}, title), element("p", {}, text), actions);
}

export function linkButton(label, href) {
  return element("a.button.primary", { href }, label);
}
