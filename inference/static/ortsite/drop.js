"use strict";

const dropBoxes = [];

// A version may have several boxes. One that lists the file's suffix comes before the first open one.
function boxFor(file) {
  const open = dropBoxes.filter((box) => !box.closest("details[name]:not([open])"));
  const lists = (box) => box.accept.split(",").some((kind) => kind[0] === "." && file?.name.toLowerCase().endsWith(kind));
  return open.find(lists) ?? open[0];
}

function choose(input, files) {
  input.files = files;
  input.dispatchEvent(new Event("change"));
}

// Anywhere on the page, as a file that misses the box would make the browser open it.
function takeDrops(input, take = (transfer) => choose(input, transfer.files)) {
  dropBoxes.push(input);
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      input.classList.toggle("dragging", type === "dragover");
      if (type === "drop" && boxFor(event.dataTransfer.files[0]) === input) take(event.dataTransfer);
    });
  }
}
