// What both pages need. The user's text only ever becomes text nodes and attribute values.

const $ = (id) => document.getElementById(id);
const KEY = new URLSearchParams(location.search).get("key");
const newId = () => [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const TAB = newId();

function h(tag, attributes = {}, ...children) {
  const element = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child));
  return element;
}

// Those that are there already stay untouched, and new ones go last.
function arrange(element, children) {
  for (const child of [...element.children]) if (!children.includes(child)) child.remove();
  element.append(...children.filter((child) => child.parentNode !== element));
}

// Drawing again would take away the focus and whatever was being typed.
const drawn = new WeakMap();
function whenChanged(element, content, draw) {
  const text = JSON.stringify(content);
  if (drawn.get(element) === text) return;
  drawn.set(element, text);
  draw(element);
}

const whole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const address = (path, query = {}) => `${path}?${new URLSearchParams({ key: KEY, ...query })}`;

// Errors carry the reply's status, or 0 where none came.
async function api(method, path, body, query) {
  let reply, text;
  try {
    reply = await fetch(address(`api/${path}`, query), {
      method,
      body: body instanceof Blob ? body : JSON.stringify(body),
      signal: path === "labels" ? AbortSignal.timeout(30000) : undefined,
    });
    text = await reply.text();
  } catch {
    const message = "The fewlabels command does not answer. Start it again, and open the address that it prints.";
    throw Object.assign(new Error(message), { status: 0 });
  }
  const content = reply.headers.get("content-type") === "application/json" ? JSON.parse(text) : { error: text };
  if (!reply.ok) throw Object.assign(new Error(content.error), { status: reply.status });
  return content;
}

// A browser may refuse storage, and the page must work without it.
function stored(kind, name, value) {
  try {
    const storage = window[kind];
    if (name === undefined) return Object.keys(storage);
    if (value === undefined) return JSON.parse(storage.getItem(name));
    if (value === null) storage.removeItem(name);
    else storage.setItem(name, JSON.stringify(value));
    return true;
  } catch {
    return null;
  }
}
