"use strict";

// The server acts once anyway, but the browser would drop the first reply, which may have a new key.
const AGAIN_AFTER_MS = 3000; // A press that was stopped, or that failed, can be repeated.
const lastPresses = new WeakMap();
document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.getAttribute("method") !== "post") return;
  if (event.timeStamp - (lastPresses.get(event.target) ?? -Infinity) < AGAIN_AFTER_MS) event.preventDefault();
  else lastPresses.set(event.target, event.timeStamp);
});
