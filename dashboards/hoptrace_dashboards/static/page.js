// Builds a page from the tree that markup.py makes. Text only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const MIN_DRAG_PX = 6;
const sources = new WeakMap(); // The node that each element was made from.

// Changes only what differs, so that focus, selection and scrolling survive a live update.
function patch(parent, nodes) {
  nodes.forEach((node, index) => {
    const current = elementFor(parent, nodes, index);
    if (typeof node !== "string") update(current, node);
    else if (current.data !== node) current.data = node;
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

// Puts an element for this node in its place. One with a key outlives siblings that come and go.
function elementFor(parent, nodes, index) {
  const [old, node] = [parent.childNodes[index] ?? null, nodes[index]];
  if (old && isReusable(old, node)) return old;
  const match = old && node.attributes?.key && [...parent.childNodes].slice(index).find((each) => isReusable(each, node));
  if (match) {
    while (parent.childNodes[index] !== match) parent.childNodes[index].remove();
    return match;
  }
  const created = parent.insertBefore(create(parent, node), old);
  if (!(sources.get(old)?.attributes.key && nodes.slice(index).some((later) => isReusable(old, later)))) old?.remove();
  return created;
}

function isReusable(element, node) {
  if (typeof node === "string") return element.nodeType === Node.TEXT_NODE;
  const source = sources.get(element);
  return source?.tag === node.tag && ["key", "name", "type"].every((name) => source.attributes[name] === node.attributes[name]);
}

function create(parent, node) {
  if (typeof node === "string") return document.createTextNode(node);
  const isSvg = node.tag === "svg" || (parent.namespaceURI === SVG && parent.tagName !== "foreignObject");
  return isSvg ? document.createElementNS(SVG, node.tag) : document.createElement(node.tag);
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

// Streamlit follows the browser's history, so each history entry makes it render the page once.
function navigate(root, url, replaces = new URL(url, location).href === location.href) {
  const isSamePage = new URL(url, location).pathname === location.pathname;
  root.dataset.scroll = isSamePage ? "keep" : "top";
  root.ariaBusy = "true";
  closeMenus(root);
  noteDeparture(root);
  history[replaces ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

function closeMenus(root, except) {
  for (const menu of root.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(except ?? null)) menu.open = false;
  }
}

function onClick(root, event) {
  closeMenus(root, event.target);
  const copied = event.target.closest("[data-copy]");
  if (copied) return navigator.clipboard?.writeText(copied.dataset.copy).then(() => showToast("Copied."));
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const row = getSelection().isCollapsed && event.target.closest("tr.clickable");
  const link = event.target.closest("a[href]") ?? (row ? row.querySelector("a.row-link") : null);
  if (!link || link.hasAttribute("download")) return;
  event.preventDefault();
  if (link.matches(".excerpt") && event.detail && !getSelection().isCollapsed) return; // Words were selected in it.
  forgetEdits(root);
  noteStepLink(root, link);
  if (link.closest(".range")) navigate(root, withTimeRangeOf(link));
  else navigate(root, link.closest(".top") ? withCurrentFilter(link) : withSubmittedChanges(root, link.href));
}

// Leaving a field submits its form, so the URL may have a filter that the link is missing.
function withTimeRangeOf(link) {
  const [url, linkParameters] = [new URL(location), new URL(link.href).searchParams];
  for (const name of ["since", "until", "page"]) {
    if (linkParameters.has(name)) url.searchParams.set(name, linkParameters.get(name));
    else url.searchParams.delete(name);
  }
  return url.href.replaceAll("%3A", ":");
}

// For the same reason, a link to another page takes its filter from the URL.
function withCurrentFilter(link) {
  const url = new URL(link.href);
  if (link.closest(".root").ariaBusy !== "true") return url.href;
  url.searchParams.delete("where");
  for (const term of new URL(location).searchParams.getAll("where")) url.searchParams.append("where", term);
  return url.href;
}

function onSubmit(root, event) {
  event.preventDefault();
  const form = event.target;
  if (form.dataset.posts) return postScore(root, form);
  const formData = new FormData(form);
  const where = takeWhere(form, formData);
  const fields = [...formData]
    .filter(([name, value]) => value !== "" || form.querySelector(`[data-keeps-empty][name="${CSS.escape(name)}"]`));
  const search = new URLSearchParams([...fields, ...where.map((term) => ["where", term])]).toString();
  navigate(root, submittedUrl(root, form, form.getAttribute("action") + (search && `?${search}`)));
}

// Takes the filter's terms out of a form's data: those that it keeps, and those of the bar's controls.
function takeWhere(form, formData) {
  const terms = formData.getAll("where");
  formData.delete("where");
  for (const control of form.querySelectorAll("[data-where] [name]")) {
    formData.delete(control.name);
    if (control.value) terms.push(control.closest("[data-where]").dataset.where + control.value);
  }
  return [...new Set(terms)];
}

// Dragging across the timeline puts that range of the run in the URL.
function startZoomDrag(root, down) {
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
    if ((to - from) * box.width < MIN_DRAG_PX) return;
    const swallow = (click) => (click.preventDefault(), click.stopPropagation());
    addEventListener("click", swallow, { capture: true, signal: AbortSignal.timeout(50) });
    const [start, length] = [Number(area.dataset.start), Number(area.dataset.length)];
    const url = new URL(area.dataset.zoom, location);
    const digits = Math.min(Math.max(4 - Math.floor(Math.log10(length)), 0), 9);
    url.searchParams.set("from", (start + from * length).toFixed(digits));
    url.searchParams.set("to", (start + to * length).toFixed(digits));
    navigate(root, url);
  };
  down.preventDefault();
  addEventListener("pointermove", move, { signal: dragging.signal });
  addEventListener("pointerup", release, { signal: dragging.signal });
}

function floatingBox(name) {
  const existing = document.querySelector(`body > .${name}`);
  const box = existing ?? document.body.appendChild(document.createElement("div"));
  box.className = `hoptrace ${name}`;
  box.style.colorScheme = getComputedStyle(document.querySelector(".stApp")).colorScheme;
  return box;
}

function showTooltip(event) {
  let element = event.type === "pointermove" ? event.target : null;
  while (element && !sources.get(element)?.attributes.tip) element = element.parentElement;
  const box = floatingBox("tooltip");
  box.hidden = !element;
  if (!element) return;
  patch(box, [sources.get(element).attributes.tip]);
  const beside = (at, size, room) => Math.max(at + 14 + size > room ? at - 14 - size : at + 14, 4);
  box.style.left = `${beside(event.clientX, box.offsetWidth, innerWidth - 4)}px`;
  box.style.top = `${beside(event.clientY, box.offsetHeight, innerHeight - 4)}px`;
}

function showToast(text, isError = false) {
  const box = floatingBox("toast");
  box.role = isError ? "alert" : "status";
  box.textContent = text;
  box.hidden = false;
  clearTimeout(box.timer);
  box.timer = setTimeout(() => (box.hidden = true), isError ? 12000 : 3000);
}

// A graph that is larger than its box is scrolled to its selected edge, unless that is in view.
function revealSelectedEdge(root) {
  for (const scroller of root.querySelectorAll(".team .scroll-x")) {
    const edge = scroller.querySelector(".edge.selected rect") ?? scroller.querySelector(".edge.selected .point");
    if (!edge) continue;
    const [at, box] = [edge.getBoundingClientRect(), scroller.getBoundingClientRect()];
    if (at.left < box.left || at.right > box.right) scroller.scrollLeft += at.left - box.left - box.width / 2;
    if (at.top < box.top || at.bottom > Math.min(box.bottom, box.top + innerHeight / 2)) {
      scroller.scrollTop += at.top - box.top - box.height / 3;
    }
  }
}

// Streamlit saves the theme only for the path at which the tab was loaded. This copies it to every page's.
function shareThemeBetweenPages(root) {
  const key = (url) => `stActiveTheme-${new URL(url).pathname}-v2`;
  const ownKey = key(performance.getEntriesByType("navigation")[0]?.name ?? location.href);
  let shared = localStorage.getItem(ownKey);
  const share = () => {
    const theme = localStorage.getItem(ownKey);
    if (theme === shared || theme === null) return;
    shared = theme;
    for (const { href } of [location, ...root.querySelectorAll(".top nav a")]) localStorage.setItem(key(href), theme);
  };
  for (const name of ["click", "keyup"]) addEventListener(name, () => setTimeout(share), true);
  addEventListener("pagehide", share);
}

function mount(parent) {
  const root = parent.appendChild(document.createElement("div"));
  root.className = "hoptrace root";
  root.addEventListener("click", (event) => onClick(root, event));
  root.addEventListener("submit", (event) => onSubmit(root, event));
  root.addEventListener("pointerdown", (event) => startZoomDrag(root, event));
  root.addEventListener("change", ({ target }) => {
    if (target.form?.hasAttribute("data-live")) target.form.requestSubmit();
  });
  root.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus(root));
  for (const name of ["pointermove", "pointerleave", "click"]) root.addEventListener(name, showTooltip);
  watchSelection(root);
  watchConnection(root);
  watchForms(root);
  watchSteps(root);
  try {
    shareThemeBetweenPages(root);
  } catch {} // The browser may forbid storage.
  return root;
}

export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".root") ?? mount(parentElement);
  if (root.renderedAt === data.at) return;
  root.renderedAt = data.at;
  afterClick(root, () => draw(root, JSON.parse(data.json)));
}

function draw(root, { title, tree, url, requested }) {
  if (isOvertaken(root, requested)) return;
  const focused = document.activeElement;
  const revealed = root.querySelector("[data-reveal]")?.dataset.reveal;
  patch(root, [tree]);
  if (root.shownUrl !== location.href) revealSelectedEdge(root);
  settleForms(root, focused);
  root.shownUrl = location.href;
  placeTraceButton(root);
  resetScoreForOtherStep(root);
  document.title = `${title} · hoptrace`;
  if (root.dataset.scroll === "top") root.closest("[data-testid=stMain]")?.scrollTo(0, 0);
  else if (root.dataset.scroll) root.querySelector(".reveal")?.scrollIntoView({ block: "nearest" });
  const result = root.querySelector("[data-reveal]");
  if (root.dataset.scroll && result?.dataset.reveal !== revealed) result?.scrollIntoView({ block: "nearest" });
  delete root.dataset.scroll;
  root.ariaBusy = "false";
  if (url) navigate(root, url, true);
  else followStep(root);
}
