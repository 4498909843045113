// Offers to trace selected text. It is appended to page.js, and uses its functions.

const TRACEABLE = ".words, .chat-text, .payload dd, .payload, .excerpt, .diff ins, .diff del";
const BUTTON_GAP_PX = 6;
// Matches between two characters of one word or number. Scripts without spaces have no case.
const INSIDE_WORD = /(?<=[\p{LC}\d])(?=[\p{LC}\d])|(?<=\d)(?=[.,]\d)|(?<=\d[.,])(?=\d)/uy;

// The rest of the word that an end of the selection cuts. Part of a figure is another figure.
function restOfWord(node, offset, direction) {
  if (!(node instanceof Text)) return "";
  let end = offset;
  for (INSIDE_WORD.lastIndex = end; INSIDE_WORD.exec(node.data)?.index === end; INSIDE_WORD.lastIndex = end) {
    end += direction;
  }
  return node.data.substring(offset, end);
}

// The part of the selection that is inside the answer, message or result where it began.
function selectedWords(root) {
  const selection = getSelection();
  const anchor = selection.isCollapsed ? null : selection.anchorNode;
  const block = (anchor instanceof Element ? anchor : anchor?.parentElement)?.closest(TRACEABLE);
  const page = block?.closest("[data-trace]");
  if (!page || !root.contains(page)) return null;
  const range = selection.getRangeAt(0).cloneRange();
  if (!block.contains(range.startContainer)) range.setStart(block, 0);
  if (!block.contains(range.endContainer)) range.setEnd(block, block.childNodes.length);
  // Only the selection's own text has the line breaks between fields.
  const selected = String(block.contains(selection.focusNode) ? selection : range);
  if (!selected) return null;
  const text =
    restOfWord(range.startContainer, range.startOffset, -1) + selected + restOfWord(range.endContainer, range.endOffset, 1);
  const url = new URL(page.dataset.trace, location);
  url.searchParams.set("why", text.replace(/\s+/g, " "));
  return { url, box: [...range.getClientRects()].at(-1) };
}

function placeTraceButton(root) {
  const words = root.isSelecting ? null : selectedWords(root);
  if (!words && !document.querySelector("body > .trace-offer")) return;
  const offer = floatingBox("trace-offer");
  offer.hidden = !words?.box;
  if (offer.hidden) return;
  patch(offer, [{ tag: "button", attributes: { class: "primary" }, children: ["Trace this"] }]);
  offer.onmousedown = (event) => event.preventDefault(); // A press would clear the selection.
  offer.onclick = () => {
    getSelection().removeAllRanges();
    navigate(root, words.url);
  };
  // Below the text, because a phone puts its own menu above.
  const { right, top, bottom } = words.box;
  const [width, height] = [offer.offsetWidth, offer.offsetHeight + BUTTON_GAP_PX];
  offer.style.left = `${Math.max(Math.min(right - width / 2, innerWidth - width - 4), 4)}px`;
  offer.style.top = `${bottom + height > innerHeight ? top - height : bottom + BUTTON_GAP_PX}px`;
}

function watchSelection(root) {
  const place = () => placeTraceButton(root);
  // The button waits for the end of a drag, so that it never gets under the pointer.
  root.addEventListener("mousedown", () => (root.isSelecting = true));
  for (const name of ["mouseup", "dragend"]) addEventListener(name, () => ((root.isSelecting = false), place()));
  document.addEventListener("selectionchange", place);
  for (const name of ["scroll", "resize"]) addEventListener(name, place, { capture: true, passive: true });
}
