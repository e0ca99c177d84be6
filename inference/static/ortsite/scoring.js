"use strict";

const scoring = document.getElementById("scoring");
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
let droppedFile;
let scoredUrl;
let latestCall;

async function scoreFile() {
  if (!droppedFile) return;
  latestCall?.abort();
  const { signal } = (latestCall = new AbortController());
  const target = document.getElementById("scored");
  const { name } = droppedFile;
  target.replaceChildren(element("p", { textContent: `Scoring ${name}` }), element("progress"));
  try {
    await requireLogin();
    const query = new URLSearchParams([["name", name], ...new FormData(scoring.querySelector("form"))]);
    const headers = { "Content-Type": "application/octet-stream", "X-CSRFToken": scoring.dataset.token };
    const reply = await fetch(`${scoring.dataset.url}?${query}`, { method: "POST", headers, body: droppedFile, signal });
    if (reply.redirected) throw new Error("You have been logged out. Reload the page.");
    if (!reply.ok) {
      const isExplained = reply.headers.get("Content-Type")?.startsWith("text/plain");
      throw new Error(isExplained ? await reply.text() : `The server said ${reply.status}.`);
    }
    const scored = await reply.blob();
    URL.revokeObjectURL(scoredUrl);
    scoredUrl = URL.createObjectURL(scored);
    const download = `${name.replace(/\.[^.]*$/, "")}-scored${reply.headers.get("X-Suffix")}`;
    const link = element("a", { className: "button", href: scoredUrl, download, textContent: `Download ${download}` });
    target.replaceChildren(element("p", { textContent: reply.headers.get("X-Summary") }), link);
    link.click();
  } catch (error) {
    if (signal.aborted) return;
    target.replaceChildren(element("p", { className: "errornote", textContent: error.message }));
    // What the message asks for can be stated there.
    if (/--(decimal|column|encoding)/.test(error.message)) scoring.querySelector("details").open = true;
  }
}

if (scoring) {
  const chooser = scoring.querySelector("[type=file]");
  chooser.addEventListener("change", () => {
    droppedFile = chooser.files[0];
    chooser.value = ""; // The same file can then be chosen again, once it has been corrected.
    scoring.scrollIntoView({ block: "nearest" });
    scoreFile();
  });
  scoring.querySelector("details").addEventListener("change", scoreFile);
  scoring.addEventListener("submit", (event) => event.preventDefault());
  takeDrops(chooser);
}
