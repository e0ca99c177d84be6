"use strict";

const REFRESH_MS = 2000;

async function followJob() {
  const shown = document.getElementById("job");
  if (!shown?.hasAttribute("data-unfinished")) return;
  const address = `${location.pathname}?job=${shown.elements.job.value}`;
  if (!document.hidden) {
    const html = await fetch(address).then((reply) => reply.text(), () => "");
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("job");
    // Once it has ended, the rest of the page changes too.
    if (fresh && !fresh.hasAttribute("data-unfinished")) return location.replace(address);
    shown.classList.toggle("stale", !fresh);
    if (fresh && fresh.textContent !== shown.textContent) keepingFocus(() => shown.replaceWith(fresh));
  }
  setTimeout(followJob, REFRESH_MS);
}
setTimeout(followJob, REFRESH_MS);

// Saving makes the model again, which takes a while. A second click would add a second version.
document.getElementById("job")?.addEventListener("submit", (event) => {
  if (event.submitter?.value !== "save") return;
  document.getElementById("saving").textContent = "Making the model, and checking that it loads...";
  setTimeout(() => (event.submitter.disabled = true));
});

// The server would refuse these before it could show the form again.
const files = document.getElementById("files");
files?.addEventListener("change", () => {
  const { most, bytes } = files.dataset;
  const size = [...files.files].reduce((sum, file) => sum + file.size, 0);
  const isTooMuch = files.files.length > most || size > bytes;
  const limit = `${most} files, of ${(bytes / 2 ** 20).toFixed(0)} MiB in all`;
  files.setCustomValidity(isTooMuch ? `Choose at most ${limit}.` : "");
});
if (files) takeDrops(files);
