"use strict";

const playground = document.getElementById("playground");
let lastBody;

async function send(form, url, body, target) {
  const button = form.querySelector("button");
  button.disabled = true;
  try {
    const headers = { "Content-Type": "application/json", "X-CSRFToken": playground.dataset.token };
    const reply = await fetch(url, { method: "POST", headers, body });
    if (reply.redirected) throw new Error("You have been logged out. Reload the page.");
    if (!reply.ok) throw new Error(reply.status === 413 ? await reply.text() : `The server said ${reply.status}.`);
    target.innerHTML = await reply.text(); // Our own template, which has escaped the model's text.
  } catch (error) {
    const note = Object.assign(document.createElement("p"), { className: "errornote", textContent: error.message });
    target.replaceChildren(note);
  }
  button.disabled = false;
}

playground?.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.id === "request") {
    lastBody = form.querySelector("textarea").value;
    send(form, playground.dataset.run, lastBody, document.getElementById("answer"));
  } else {
    const query = new URLSearchParams(new FormData(form));
    send(form, `${playground.dataset.keep}?${query}`, lastBody, document.getElementById("kept"));
  }
});

playground?.querySelector("textarea").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
});
