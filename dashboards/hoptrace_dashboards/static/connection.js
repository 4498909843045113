// Tells the user when the server is gone or wants a new sign-in, and signs out.

const CHECK_INTERVAL_MS = 500;
const QUIET_CHECKS = 3; // A brief gap, as after a laptop wakes, needs no notice.
const signOuts = new BroadcastChannel("hoptrace-sign-out");

// A tab's open connection outlives the cookie, so the browser's other tabs are told too.
async function signOut() {
  const response = await fetch("/sign-out", { method: "POST" }).catch(() => null);
  if (!response?.ok) return showToast("You are still signed in: the server cannot be reached.", true);
  signOuts.postMessage(null);
  location.reload();
}

function watchConnection(root) {
  signOuts.onmessage = () => location.reload();
  root.addEventListener("click", ({ target }) => target.closest(".sign-out") && signOut());
  let failedChecks = 0;
  const check = async () => {
    const isConnected = document.querySelector(".stApp").dataset.testConnectionState === "CONNECTED";
    failedChecks = isConnected ? 0 : failedChecks + 1;
    // Streamlit's own dialog gives only a status code, or advice on running Streamlit.
    if (!isConnected) document.querySelector("[data-testid=stDialog] button[aria-label=Close]")?.click();
    if (failedChecks > QUIET_CHECKS) await explainDisconnection(root);
    else document.querySelector("body > .offline")?.remove();
    setTimeout(check, CHECK_INTERVAL_MS);
  };
  check();
}

async function explainDisconnection(root) {
  const response = await fetch("/_stcore/health", { signal: AbortSignal.timeout(3000) }).catch(() => null);
  const needsSignIn = response?.status === 401;
  if (needsSignIn && !hasUnsavedScore(root)) return location.reload();
  const link = { tag: "a", attributes: { href: location.href }, children: ["Sign in again"] };
  const notice = needsSignIn
    ? ["You are signed out, so your score is not saved. Copy its comment first. ", link]
    : ["The server cannot be reached, so this page may be out of date. Trying again…"];
  const box = floatingBox("offline");
  box.role = "status";
  patch(box, notice);
}
