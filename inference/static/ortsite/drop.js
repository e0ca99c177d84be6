"use strict";

// Anywhere on the page, as a file that misses the box would make the browser open it.
function takeDrops(input) {
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      input.classList.toggle("dragging", type === "dragover");
      // A version with two tasks has two boxes, of which one is folded away.
      if (type === "drop" && !input.closest("details[name]:not([open])")) {
        input.files = event.dataTransfer.files;
        input.dispatchEvent(new Event("change"));
      }
    });
  }
}
