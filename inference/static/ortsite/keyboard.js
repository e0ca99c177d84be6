"use strict";

const CONTROLS = "a[href], button, input, select, textarea, summary";

// Drawing a part of the page anew would send the focus back to the top. This gives it to the
// control that stands for the same thing, or if there is none, to `fallback`.
function keepingFocus(redraw, fallback) {
  const identity = (control) => control.ariaLabel ?? control.href ?? control.textContent;
  const before = document.activeElement;
  redraw();
  if (before.isConnected) return;
  const same = [...document.querySelectorAll(CONTROLS)].find((each) => identity(each) === identity(before));
  (same ?? fallback)?.focus({ preventScroll: Boolean(same) });
}

// Safari lets the keys scroll a box only if it has a tabindex. One that fits should be no stop.
function markScrollingBoxes() {
  for (const box of document.querySelectorAll(".card:not(dialog), .scrolling, .results, pre, #highlighted")) {
    if (box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight) box.tabIndex = 0;
    else if (box.tabIndex === 0) box.removeAttribute("tabindex");
  }
}

document.addEventListener("DOMContentLoaded", () => {
  new ResizeObserver(markScrollingBoxes).observe(document.querySelector("main"));
  new MutationObserver(markScrollingBoxes).observe(document.body, { childList: true, subtree: true, attributeFilter: ["open"] });

  // A screen reader announces what changes in a page, but not what the page came with.
  const notes = document.querySelectorAll(".messagelist, .errornote, .errorlist.nonfield");
  const outcome = [...notes].find((each) => each.offsetParent);
  if (outcome && document.activeElement === document.body) {
    outcome.tabIndex = -1;
    outcome.focus();
  }
});

// Django calls some links buttons, and a button answers to the space bar.
document.addEventListener("keydown", (event) => {
  if (event.key !== " " || event.defaultPrevented || !event.target.matches("a[role=button]")) return;
  event.preventDefault();
  event.target.click();
});
