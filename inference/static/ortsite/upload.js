"use strict";

const form = document.getElementById("version_form");
const files = form.elements.upload;
const sending = document.getElementById("sending");
const [caption, bar] = sending.children;

function suggestName() {
  const model = [...files.files].find((file) => /\.onnx$/i.test(file.name)) ?? files.files[0];
  const stem = model?.name.replace(/(\.tar)?\.[^.]*$/, "").replace(/[^\w.-]+/g, "-");
  if (stem && stem !== "model") form.elements.name.value ||= stem;
}
files.addEventListener("change", suggestName);
takeDrops(files);

const kept = new Map(Object.entries(JSON.parse(document.getElementById("kept").textContent)));
function warnOfPruning() {
  const count = kept.get(form.elements.name.value.trim());
  const textContent = `This model keeps its last ${count}. A new version deletes the older ones, unless an alias or a pipeline needs them.`;
  Object.assign(document.getElementById("pruning"), { textContent, hidden: !count });
}
form.addEventListener("input", warnOfPruning);
files.addEventListener("change", warnOfPruning);
warnOfPruning();

// The page stays as it is, so that the chosen files are not lost.
function showProblems(texts) {
  const note = (text) => Object.assign(document.createElement("p"), { className: "errornote", textContent: text });
  document.getElementById("problems").replaceChildren(...texts.map(note));
  form.elements._save.disabled = false;
  sending.hidden = true;
}

function problemsIn(request) {
  const page = new DOMParser().parseFromString(request.responseText, "text/html");
  const listed = [...page.querySelectorAll(".errorlist li")].map((item) => {
    const label = item.closest(".form-row")?.querySelector("label")?.textContent ?? "";
    return `${label} ${item.textContent}`.trim();
  });
  return listed.length ? listed : [page.body.textContent.trim().slice(0, 300)];
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const request = new XMLHttpRequest();
  request.upload.onprogress = ({ loaded, total }) => {
    Object.assign(bar, { max: total, value: loaded });
    caption.textContent = `Uploading: ${(loaded / 2 ** 20).toFixed(0)} of ${(total / 2 ** 20).toFixed(0)} MiB`;
  };
  request.upload.onload = () => {
    bar.removeAttribute("value");
    caption.textContent = "Checking that it loads...";
  };
  request.onload = () => {
    const next = request.getResponseHeader("X-Location");
    if (next) location = next;
    else if (new URL(request.responseURL).pathname === location.pathname) showProblems(problemsIn(request));
    else showProblems(["Your login has ended. Log in again in another tab, and then press Save here."]);
  };
  request.onerror = () => showProblems(["The upload broke off. If a file has changed since you chose it, choose it again. It may also be over the server's limit."]);
  request.open("POST", location.href);
  request.setRequestHeader("X-Requested-With", "XMLHttpRequest");
  // Logging in again changes the token.
  const token = document.cookie.match(/(?:^|; )csrftoken=([^;]+)/);
  if (token) form.elements.csrfmiddlewaretoken.value = token[1];
  request.send(new FormData(form));
  showProblems([]);
  form.elements._save.disabled = true;
  sending.hidden = false;
});
