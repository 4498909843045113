// Saves and removes scores. Each is a request of its own, so that a failure is always noticed.

const SAVE_TIMEOUT_MS = 60000;

async function postScore(root, form) {
  const button = form.querySelector("button");
  if (button.disabled) return;
  button.disabled = true;
  root.ariaBusy = "true";
  const { text, is_error } = await requestScoreChange(form);
  button.disabled = false;
  showToast(text, is_error);
  if (is_error) return (root.ariaBusy = "false"); // The form keeps what was typed, for another try.
  form.reset();
  navigate(root, location.href);
}

async function requestScoreChange(form) {
  const failure = (reason) => ({ text: `${form.dataset.failure}: ${reason}.`, is_error: true });
  try {
    const response = await fetch(form.dataset.posts, {
      method: "POST",
      body: JSON.stringify(Object.fromEntries(new FormData(form))),
      signal: AbortSignal.timeout(SAVE_TIMEOUT_MS),
    });
    if (response.status === 401) return failure("you are signed out");
    if (response.status === 400) return failure(await response.text());
    if (response.ok) return { text: await response.text(), is_error: false };
  } catch {}
  return failure("the server did not answer. Try again when it is back");
}

// A score that was being written for one step must not go to the next step that is selected.
function resetScoreForOtherStep(root) {
  const form = root.querySelector("form.score");
  if (!form) return;
  const { subject } = form.elements;
  subject.onchange = () => (form.chosen = subject.value);
  form.onreset = () => delete form.chosen;
  if (form.chosen && form.chosen !== subject.value) form.reset();
}

function hasUnsavedScore(root) {
  const fields = root.querySelector("form.score")?.elements;
  return Boolean(fields?.value.value || fields?.comment.value);
}
