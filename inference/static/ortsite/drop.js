"use strict";

// Anywhere on the page, as a file that misses the box would make the browser open it.
function takeDrops(input) {
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      input.classList.toggle("dragging", type === "dragover");
      if (type === "drop") {
        input.files = event.dataTransfer.files;
        input.dispatchEvent(new Event("change"));
      }
    });
  }
}
