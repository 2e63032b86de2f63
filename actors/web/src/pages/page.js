"use strict";

document.addEventListener("click", async (event) => {
  const target = /** @type {Element} */ (event.target);
  if (!target.matches("button.copy")) return;
  const text = /** @type {Element} */ (target.previousElementSibling);
  try {
    await navigator.clipboard.writeText(text.textContent);
    target.textContent = "Copied";
  } catch {
    // Without HTTPS a page may not use the clipboard.
    getSelection()?.selectAllChildren(text);
    target.textContent = "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

// Only the pay page has these two.
const state = /** @type {HTMLElement} */ (document.getElementById("state"));
const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));
const drawnAt = Date.now();

// The server says how long is left, so a wrong clock here does no harm.
function countDown() {
  const time = state.querySelector("time");
  if (!time) return;
  const left = Math.max(0, Number(time.dataset.seconds) - Math.round((Date.now() - drawnAt) / 1000));
  time.textContent = `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}`;
}

/** @param {string} url */
function follow(url) {
  const events = new EventSource(url);
  events.addEventListener("state", ({ data }) => {
    const { html, last } = JSON.parse(data);
    if (html) state.innerHTML = html;
    stale.hidden = true;
    document.title = state.querySelector("h1")?.textContent ?? document.title;
    if (last) events.close();
  });
  // EventSource itself gives up for good on a proxy's 502.
  events.addEventListener("error", () => {
    events.close();
    stale.hidden = false;
    setTimeout(() => follow(url), 2000);
  });
}

if (state?.dataset.events) {
  countDown();
  setInterval(countDown, 1000);
  follow(state.dataset.events);
}
