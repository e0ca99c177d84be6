"use strict";

const form = document.getElementById("version_form");
const files = form.elements.upload;
const sending = document.getElementById("sending");
const [caption, bar] = sending.children;

const chosen = new Map(); // by path, so that a file that is exported again replaces itself
const replaced = new Set(); // A chooser gives no folders, so two files may well have one path.
const list = Object.assign(document.createElement("ul"), { id: "chosen", ariaLive: "polite" });
files.closest(".form-row").append(list);

function showChosen() {
  const rows = [...chosen.keys()].map((path) => {
    const remove = Object.assign(document.createElement("button"), { type: "button", className: "button", textContent: "Remove", ariaLabel: `Remove ${path}` });
    remove.onclick = () => {
      chosen.delete(path);
      replaced.delete(path);
      showChosen();
      files.focus();
    };
    const row = document.createElement("li");
    row.append(replaced.has(path) ? `${path} (replaces the earlier one)` : path, remove);
    return row;
  });
  list.replaceChildren(...rows);
}

function add(pairs) {
  for (const [path, file] of pairs) {
    if (chosen.has(path)) replaced.add(path);
    chosen.set(path, file);
  }
  const paths = [...chosen.keys()];
  const model = paths.find((path) => /\.onnx$/i.test(path)) ?? paths.find((path) => /\.(zip|tar|tgz|gz|bz2|xz)$/i.test(path));
  const stem = model?.includes("/") ? model.split("/")[0] : model?.replace(/(\.tar)?\.[^.]*$/, "");
  if (stem && stem !== "model") form.elements.name.value ||= stem.replace(/[^\w.-]+/g, "-");
  showChosen();
  askAboutPruning();
}

async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  const reader = entry.createReader();
  const found = [];
  // A reader gives a hundred entries at a time. A clone's .git would hold the weights once more.
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const each of some) if (each.name[0] !== ".") found.push(...(await filesIn(each)));
  }
  return found;
}

files.addEventListener("change", () => {
  add([...files.files].map((file) => [file.name, file]));
  files.value = "";
});
takeDrops(files, (transfer) => {
  const reads = [...transfer.items].filter((item) => item.kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesIn(entry) : [[item.getAsFile().name, item.getAsFile()]];
  });
  Promise.all(reads).then((found) => add(found.flat()), (error) => showProblems([`That could not be read: ${error.message}`]));
});

// The page stays as it is, so that the chosen files are not lost.
function showProblems(texts) {
  const note = (text) => Object.assign(document.createElement("p"), { className: "errornote", textContent: text });
  const problems = document.getElementById("problems");
  problems.replaceChildren(...texts.map(note));
  if (texts.length) problems.focus(); // On a phone, it would be out of sight above the button.
  form.elements._save.disabled = false;
  sending.hidden = true;
  if (texts.length) askAboutPruning();
}

function problemsIn(request) {
  const page = new DOMParser().parseFromString(request.responseText, "text/html");
  const listed = [...page.querySelectorAll(".errorlist li")].map((item) => {
    const label = item.closest(".form-row")?.querySelector("label")?.textContent ?? "";
    return `${label} ${item.textContent}`.trim();
  });
  return listed.length ? listed : [(page.getElementById("advice") ?? page.body).textContent.trim().slice(0, 300)];
}

// A browser refuses to read a file that has changed since it was chosen.
async function whyBrokenOff() {
  for (const [path, file] of chosen) {
    const isReadable = await file.slice(0, 1).arrayBuffer().then(() => true, () => false);
    if (!isReadable) return `${path} has changed or gone since you chose it. Choose it again.`;
  }
  return "The connection failed. The files may be over the server's limit.";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (consentBox()?.checked === false) return showProblems(['"Keep versions" would delete something. Tick the box that names it, and save again.']);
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
  request.onerror = async () => showProblems([await whyBrokenOff()]);
  request.open("POST", location.href);
  request.setRequestHeader("X-Requested-With", "XMLHttpRequest");
  const body = new FormData(form);
  body.delete("upload");
  for (const [path, file] of chosen) body.append("upload", file, encodeURIComponent(path));
  request.send(body);
  showProblems([]);
  form.elements._save.disabled = true;
  sending.hidden = false;
});
