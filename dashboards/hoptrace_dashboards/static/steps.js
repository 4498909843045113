// Moves between a run's steps. It is appended to page.js, and uses its functions.

const STEP_KEYS = { j: 1, k: -1, ArrowRight: 1, ArrowLeft: -1 };

function watchSteps(root) {
  root.stepsAhead = 0; // Key presses that the page has yet to follow.
  addEventListener("keydown", (event) => onStepKey(root, event));
  root.addEventListener("click", ({ target }) => target.closest(".step-controls .return") && returnToTap(root));
}

function onStepKey(root, event) {
  const direction = STEP_KEYS[event.key];
  if (!direction || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
  if (!root.querySelector(".step-controls") || event.target.closest("input, select, textarea, [role=menu], .scroll-x:focus")) return;
  event.preventDefault();
  // One page is asked for at a time. A held key stops where it is released, and single presses add up.
  if (root.ariaBusy !== "true") moveBySteps(root, direction);
  else if (!event.repeat) root.stepsAhead += direction;
}

function moveBySteps(root, distance) {
  const link = root.querySelector(`.step-controls a[href][rel=${distance > 0 ? "next" : "prev"}]`);
  if (!link) return;
  const url = new URL(link.href);
  url.searchParams.set("span", link.dataset.steps.split(" ").slice(0, Math.abs(distance)).at(-1));
  // A walk through many steps is one entry of the history.
  const continues = root.walkedTo === location.href;
  root.stepChoice = { link };
  navigate(root, url, continues);
  root.walkedTo = url.href;
}

// Remembers a link that selects a step. Other links only repeat the step that is selected.
function noteStepLink(root, link) {
  const url = new URL(link.href);
  const span = url.searchParams.get("span");
  const isRepeated = canonical(url) === canonical(root.shownUrl) && !link.closest("nav, .switch");
  const selects = span && (span !== new URL(root.shownUrl).searchParams.get("span") || isRepeated);
  const isOutside = !link.closest(".step") && url.pathname === location.pathname;
  root.stepChoice = selects ? { link, top: isOutside ? link.getBoundingClientRect().top : null } : null;
  root.stepsAhead = 0;
}

// After a page is drawn, brings the step that was chosen into view, and follows any further key presses.
function followStep(root) {
  const [panel, choice, distance] = [root.querySelector(".step"), root.stepChoice, root.stepsAhead];
  [root.stepChoice, root.stepsAhead] = [null, 0];
  if (!panel) root.tap = null;
  const isStacked = panel && getComputedStyle(panel.parentElement).display === "contents";
  if (isStacked && choice?.top != null) root.tap = { ...choice, scrollTop: scrollerOf(root).scrollTop };
  root.classList.toggle("can-return", Boolean(root.tap));
  if (choice && isStacked) {
    panel.scrollIntoView({ block: "start" });
    panel.focus({ preventScroll: true });
  } else if (choice?.link.rel) {
    revealSelectedRow(root);
  }
  if (choice?.link.rel) root.querySelector(`.step-controls a[rel=${choice.link.rel}]`)?.focus({ preventScroll: true });
  if (distance) moveBySteps(root, distance);
}

// The table follows the keys, unless all of it is below the window.
function revealSelectedRow(root) {
  const row = root.querySelector(".step-tools ~ .scroll-x tr.selected");
  if (row && row.closest("table").getBoundingClientRect().top < innerHeight) row.scrollIntoView({ block: "nearest" });
}

// The panel's height changes with each step, so the tapped element is a better guide than the old position.
function returnToTap(root) {
  const { link, top, scrollTop } = root.tap;
  if (link.isConnected) scrollerOf(root).scrollBy(0, link.getBoundingClientRect().top - top);
  else scrollerOf(root).scrollTo(0, scrollTop);
  link.focus({ preventScroll: true });
  root.tap = null;
  root.classList.remove("can-return");
}

function scrollerOf(root) {
  return root.closest("[data-testid=stMain]");
}
