"use strict";

const playground = document.getElementById("playground");
let lastBody;

async function send(form, url, body, target) {
  // A button that is disabled would lose the keyboard's focus.
  const button = form.querySelector("button") ?? {};
  button.ariaDisabled = true;
  // Each reply has a place of its own, so a slow one cannot land beside a later input.
  const place = Object.assign(document.createElement("div"), { textContent: "Running..." });
  target.replaceChildren(place);
  try {
    await requireLogin();
    const headers = { "Content-Type": "application/octet-stream", "X-CSRFToken": playground.dataset.token };
    const reply = await fetch(url, { method: "POST", headers, body });
    if (reply.redirected) throw new Error("You have been logged out. Reload the page.");
    if (!reply.ok) throw new Error(reply.status === 413 ? await reply.text() : `The server said ${reply.status}.`);
    place.innerHTML = await reply.text(); // Our own template, which has escaped the model's text.
  } catch (error) {
    const note = Object.assign(document.createElement("p"), { className: "errornote", role: "alert", textContent: error.message });
    place.replaceChildren(note);
  }
  button.ariaDisabled = null;
}

// A number goes as it was typed, since JavaScript's cannot hold every int64 and a number field
// drops a decimal comma. Anything else goes as text, for the server to refuse by name.
function cell(input) {
  if (input.type === "checkbox") return input.checked;
  if (!("number" in input.dataset)) return JSON.stringify(input.value);
  const typed = input.value.trim().replace(/^(-?)\./, "$10.") || "null";
  return /^(null|-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?)$/i.test(typed) ? typed : JSON.stringify(typed);
}

function textOf(box) {
  if (box.value.trim() || !box.dataset.recipe) return box.value;
  const filled = ([name, value, sizes]) => [name, sizes.reduceRight((inner, size) => Array(size).fill(inner), value)];
  return JSON.stringify(Object.fromEntries(JSON.parse(box.dataset.recipe).map(filled)));
}

function bodyOf(form) {
  const chooser = form.querySelector("[type=file]");
  if (chooser) return chooser.files[0];
  if (form.dataset.as !== "row") return textOf(form.querySelector("textarea"));
  const cells = [...form.querySelectorAll("input")].map((input) => `${JSON.stringify(input.dataset.column)}: ${cell(input)}`);
  return `{${cells.join(", ")}}`;
}

playground?.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (event.submitter?.ariaDisabled) return;
  if (form.dataset.as) {
    lastBody = bodyOf(form);
    send(form, `${playground.dataset.run}?as=${form.dataset.as}`, lastBody, document.getElementById("answer"));
  } else {
    const query = new URLSearchParams(new FormData(form));
    send(form, `${playground.dataset.keep}?${query}`, lastBody, document.getElementById("kept"));
  }
});

playground?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
});

for (const chooser of playground?.querySelectorAll("[type=file]") ?? []) {
  chooser.addEventListener("change", () => chooser.files.length && chooser.form.requestSubmit());
  takeDrops(chooser);
}
