// Keeps what the user changes while a page is on its way. It is appended to page.js, and uses its functions.

const CONTROLS = "form[action] :is(input, select, textarea)[name]:not([type=hidden])";

function watchForms(root) {
  root.edited = new Map(); // The controls that were changed since their form was submitted.
  root.departed = new Set(); // The URLs that were left since the page was last drawn.
  root.addEventListener("input", ({ target }) => target.matches(CONTROLS) && root.edited.set(controlId(target), target));
  addEventListener("popstate", (event) => event.isTrusted && forgetEdits(root));
  // A select's list takes the release of the button for itself.
  root.addEventListener("mousedown", ({ button, target }) => (root.isPressed = !button && !target.closest("select")));
  for (const name of ["mouseup", "mousemove", "dragend"]) {
    addEventListener(name, (event) => root.isPressed && !event.buttons && setTimeout(() => endPress(root)), true);
  }
}

// A page that is drawn in mid-click may move the control from under the pointer, so it waits.
function afterClick(root, action) {
  root.waiting = root.isPressed ? action : null;
  if (!root.isPressed) action();
}

function endPress(root) {
  root.isPressed = false;
  if (root.waiting) afterClick(root, root.waiting);
}

function controlId(control) {
  return `${sources.get(control.form).attributes.key}: ${control.name}`;
}

function forgetEdits(root) {
  root.edited.clear();
}

function canonical(address) {
  const url = new URL(address, location);
  const pairs = [...url.searchParams].filter(([, value]) => value).map(String);
  return JSON.stringify([url.pathname, pairs.sort()]);
}

function noteDeparture(root) {
  root.departed.add(canonical(location));
}

// Whether the user has moved on from the URL that a page answers. It would undo their latest change.
function isOvertaken(root, requested) {
  if (canonical(requested) !== canonical(location) && root.departed.has(canonical(requested))) return true;
  root.departed.clear();
  root.hasSubmitted = false;
  return false;
}

// A link or form knows only the URL that it was drawn for. This adds what has changed since, except for its own parameters.
function withPendingChanges(root, address, ownNames = []) {
  const [url, shown, pending] = [address, root.shownUrl, location].map((each) => new URL(each, location));
  if (url.pathname !== shown.pathname || pending.pathname !== shown.pathname) return address;
  const differs = (other, name) => String(other.searchParams.getAll(name)) !== String(shown.searchParams.getAll(name));
  const names = new Set([...shown.searchParams.keys(), ...pending.searchParams.keys()]);
  const changed = [...names].filter((name) => differs(pending, name) && !differs(url, name) && !ownNames.includes(name));
  for (const name of changed) {
    url.searchParams.delete(name);
    for (const value of pending.searchParams.getAll(name)) url.searchParams.append(name, value);
  }
  return changed.length ? url.href : address;
}

// Leaving a field for a link submits its form first.
function withSubmittedChanges(root, address) {
  return root.hasSubmitted ? withPendingChanges(root, address) : address;
}

function submittedUrl(root, form, address) {
  const controls = [...form.querySelectorAll(CONTROLS)];
  for (const control of controls) root.edited.delete(controlId(control));
  const names = controls.map((control) => control.name);
  root.hasSubmitted = true;
  return withPendingChanges(root, address, [...names, "page", ...(form.querySelector("[data-where]") ? ["where"] : [])]);
}

// Gives each control the value that the URL has for it, unless the user has changed it since.
function settleForms(root, focused) {
  for (const control of root.querySelectorAll(CONTROLS)) {
    const edited = root.edited.get(controlId(control));
    if (edited && !edited.isConnected) {
      setValue(control, edited.value, edited.checked);
      root.edited.set(controlId(control), control);
    } else if (!edited) {
      setValue(control, defaultValue(control), control.defaultChecked);
    }
    if (control.name !== focused?.name || focused.isConnected) continue;
    control.focus({ preventScroll: true });
    if (control.type === "text") control.setSelectionRange(focused.selectionStart, focused.selectionEnd);
  }
}

function defaultValue(control) {
  if (!control.options) return control.defaultValue;
  return ([...control.options].find((option) => option.defaultSelected) ?? control.options[0])?.value;
}

function setValue(control, value, checked) {
  if (["checkbox", "radio"].includes(control.type)) control.checked = checked;
  else if (control.value !== value) control.value = value;
}
