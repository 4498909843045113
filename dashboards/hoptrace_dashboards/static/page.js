// Builds a page from the tree that markup.py makes. Text only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const SHORTEST_DRAG_PX = 6;
const sources = new WeakMap(); // The node that each element was made from.

// Changes only what differs, so that focus, selection and scrolling outlive a live update.
function patch(parent, nodes) {
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index];
    const current = old && fits(old, node) ? old : create(parent, node);
    if (typeof node !== "string") update(current, node);
    else if (current.data !== node) current.data = node;
    if (!old) parent.append(current);
    else if (old !== current) old.replaceWith(current);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

function fits(element, node) {
  if (typeof node === "string") return element.nodeType === Node.TEXT_NODE;
  const source = sources.get(element);
  return source?.tag === node.tag && source.attributes.key === node.attributes.key;
}

function create(parent, node) {
  if (typeof node === "string") return document.createTextNode(node);
  const isDrawn = node.tag === "svg" || (parent.namespaceURI === SVG && parent.tagName !== "foreignObject");
  return isDrawn ? document.createElementNS(SVG, node.tag) : document.createElement(node.tag);
}

function update(element, node) {
  const before = sources.get(element)?.attributes ?? {};
  sources.set(element, node);
  for (const name of Object.keys({ ...before, ...node.attributes })) {
    const value = node.attributes[name];
    if (name === "tip" || name === "key" || value === before[name]) continue;
    if (value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  patch(element, node.children);
}

// Streamlit follows the browser's history, so one step in it is one run of the page.
function go(root, url, replaces = new URL(url, location).href === location.href) {
  const isSamePage = new URL(url, location).pathname === location.pathname;
  root.dataset.scroll = isSamePage ? "keep" : "top";
  root.ariaBusy = "true";
  closeMenus(root);
  history[replaces ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

function closeMenus(root, except) {
  for (const menu of root.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(except ?? null)) menu.open = false;
  }
}

function follow(root, event) {
  closeMenus(root, event.target);
  const copied = event.target.closest("[data-copy]");
  if (copied) return navigator.clipboard?.writeText(copied.dataset.copy).then(() => say("Copied."));
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const row = getSelection().isCollapsed && event.target.closest("tr.opens");
  const link = event.target.closest("a[href]") ?? (row ? row.querySelector("a.opener") : null);
  if (!link || link.hasAttribute("download")) return;
  event.preventDefault();
  go(root, link.closest(".range") ? withTimeOf(link) : link.getAttribute("href"));
}

// Leaving a field sends its form, so the address may have a filter that the link was drawn without.
function withTimeOf(link) {
  const [url, wanted] = [new URL(location), new URL(link.href).searchParams];
  for (const name of ["since", "until", "page"]) {
    if (wanted.has(name)) url.searchParams.set(name, wanted.get(name));
    else url.searchParams.delete(name);
  }
  return url.href.replaceAll("%3A", ":");
}

function submit(root, event) {
  event.preventDefault();
  const form = event.target;
  const given = new FormData(form);
  const fields = [...new Set(given.keys())]
    .map((name) => [name, given.getAll(name).join("..")])
    .filter(([, value]) => value !== "");
  if (form.dataset.sends) {
    root.ariaBusy = "true";
    closeMenus(root);
    return root.send(form.dataset.sends, Object.fromEntries(fields));
  }
  const search = new URLSearchParams(fields).toString();
  go(root, form.getAttribute("action") + (search && `?${search}`));
}

// Dragging across the timeline puts that stretch of the run in the URL.
function brush(root, down) {
  const area = down.target.closest("[data-zoom]");
  if (!area || down.button !== 0 || down.pointerType === "touch") return;
  const box = area.querySelector(".axis").getBoundingClientRect();
  const at = (event) => Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
  const ends = (event) => [at(down), at(event)].sort((a, b) => a - b);
  const shade = area.querySelector(".brush");
  const dragging = new AbortController();
  const move = (event) => {
    const [from, to] = ends(event);
    Object.assign(shade.style, { left: `${from * 100}%`, width: `${(to - from) * 100}%` });
  };
  const release = (event) => {
    dragging.abort();
    shade.style.width = 0;
    const [from, to] = ends(event);
    if ((to - from) * box.width < SHORTEST_DRAG_PX) return;
    const swallow = (click) => (click.preventDefault(), click.stopPropagation());
    addEventListener("click", swallow, { capture: true, signal: AbortSignal.timeout(50) });
    const [start, length] = [Number(area.dataset.start), Number(area.dataset.length)];
    const url = new URL(area.dataset.zoom, location);
    const digits = Math.min(Math.max(4 - Math.floor(Math.log10(length)), 0), 9);
    url.searchParams.set("from", (start + from * length).toFixed(digits));
    url.searchParams.set("to", (start + to * length).toFixed(digits));
    go(root, url);
  };
  down.preventDefault();
  addEventListener("pointermove", move, { signal: dragging.signal });
  addEventListener("pointerup", release, { signal: dragging.signal });
}

function floating(name) {
  const found = document.querySelector(`body > .${name}`);
  const made = found ?? document.body.appendChild(document.createElement("div"));
  made.className = `hoptrace ${name}`;
  made.style.colorScheme = getComputedStyle(document.querySelector(".stApp")).colorScheme;
  return made;
}

function hint(event) {
  let element = event.type === "pointermove" ? event.target : null;
  while (element && !sources.get(element)?.attributes.tip) element = element.parentElement;
  const box = floating("hint");
  box.hidden = !element;
  if (!element) return;
  patch(box, [sources.get(element).attributes.tip]);
  const beside = (at, size, room) => Math.max(at + 14 + size > room ? at - 14 - size : at + 14, 4);
  box.style.left = `${beside(event.clientX, box.offsetWidth, innerWidth - 4)}px`;
  box.style.top = `${beside(event.clientY, box.offsetHeight, innerHeight - 4)}px`;
}

function say(text, isError = false) {
  const box = floating("toast");
  box.role = isError ? "alert" : "status";
  box.textContent = text;
  box.hidden = false;
  clearTimeout(box.timer);
  box.timer = setTimeout(() => (box.hidden = true), isError ? 12000 : 3000);
}

// A form is made anew for each URL, and whoever was typing in it goes on.
function refocus(root, old) {
  const field = root.querySelector(`[name="${old.name}"]:not([type=hidden])`);
  field?.focus({ preventScroll: true });
  if (field?.type !== "text") return;
  field.value = old.value;
  field.setSelectionRange(old.selectionStart, old.selectionEnd);
}

function mount(parent) {
  const root = parent.appendChild(document.createElement("div"));
  root.className = "hoptrace root";
  root.addEventListener("click", (event) => follow(root, event));
  root.addEventListener("submit", (event) => submit(root, event));
  root.addEventListener("pointerdown", (event) => brush(root, event));
  root.addEventListener("change", ({ target }) => {
    if (target.form?.hasAttribute("data-live")) target.form.requestSubmit();
  });
  root.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus(root));
  for (const name of ["pointermove", "pointerleave", "click"]) root.addEventListener(name, hint);
  return root;
}

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".root") ?? mount(parentElement);
  root.send = setTriggerValue;
  if (root.drawnAt === data.at) return;
  root.drawnAt = data.at;
  const { title, tree, url, said } = JSON.parse(data.json);
  const focused = document.activeElement;
  patch(root, [tree]);
  if (root.dataset.scroll && focused?.name && !focused.isConnected) refocus(root, focused);
  document.title = `${title} · hoptrace`;
  if (root.dataset.scroll === "top") root.closest("[data-testid=stMain]")?.scrollTo(0, 0);
  else if (root.dataset.scroll) root.querySelector(".reveal")?.scrollIntoView({ block: "nearest" });
  delete root.dataset.scroll;
  root.ariaBusy = "false";
  if (said) say(said.text, said.is_error);
  if (url) go(root, url, true);
}
