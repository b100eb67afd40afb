// The time zone, countdowns and keyboard shortcuts. Every page works without them.
"use strict";

function reportTimeZone() {
  const cookie = `zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}`;
  document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
}

function drawCountdowns() {
  for (const element of document.querySelectorAll("[data-countdown]")) {
    const left = Math.ceil((Date.parse(element.dataset.countdown) - Date.now()) / 1000);
    if (left >= 86400) continue;
    element.textContent = left > 0 ? new Date(left * 1000).toISOString().slice(11, 19) : element.dataset.due;
  }
}

// Ctrl+Enter presses the main button of the part that has the focus, and never another part's.
function chordButtonFor(target) {
  // On a link or a button, that chord already means something else.
  if (target.closest("a, button, summary")) return null;
  const partOf = (element) => element.closest("[data-chord-scope], form");
  const part = partOf(target);
  const buttons = [...document.querySelectorAll("[data-chord]")];
  return buttons.find((button) => (part ? partOf(button) === part : button.closest(".deciding")));
}

function onKey(event) {
  if (event.repeat) return;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    const button = chordButtonFor(event.target);
    // Like a click, it does nothing while a page that has just arrived holds its buttons back.
    if (button && getComputedStyle(button).pointerEvents !== "none") button.click();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input, textarea, select")) return;
  const key = CSS.escape(event.key);
  const target = document.querySelector(`[data-key="${key}"], [data-focus-key="${key}"]`);
  if (!target) return;
  event.preventDefault();
  if (target.dataset.key) target.click();
  else target.focus();
}

reportTimeZone();
drawCountdowns();
setInterval(drawCountdowns, 1000);
document.addEventListener("live:updated", drawCountdowns);
document.addEventListener("keydown", onKey);
document.querySelector("[aria-invalid=true]")?.focus();
document.querySelector(".masthead [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });

// A double click would show the answer to its second post, and so hide a key that is shown once.
let isSent = false;
document.addEventListener("submit", (event) => {
  if (!event.target.elements.submission) return;
  if (isSent) event.preventDefault();
  isSent = true;
  setTimeout(() => (isSent = false), 2000);
});
