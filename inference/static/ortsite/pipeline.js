"use strict";

// The form sends only the JSON. The cards edit it, and are drawn anew when it is edited by hand.
const json = document.getElementById("id_definition");
const summary = document.getElementById("summary");
// Each has a model, a version, the server's `choices`, and Maps from its ports to tensors.
let steps = [];
let returned = new Set();
let stated = { inputs: [], outputs: [] };
let pending = Promise.resolve();

// Changes wait for each other, as each may ask the server something.
function inTurn(change) {
  document.getElementById("editor").ariaBusy = "true";
  const own = (pending = pending.then(change).catch((error) => {
    summary.textContent = `The steps cannot be shown: ${error.message}`;
    document.getElementById("as-json").open = true;
  }));
  own.then(() => {
    if (own === pending) document.getElementById("editor").ariaBusy = "false";
  });
}

async function choicesOf(model, version) {
  const query = new URLSearchParams(version === undefined ? { model } : { model, version });
  const reply = await fetch(`${location.pathname}?${query}`);
  if (reply.redirected || !reply.ok) throw new Error("log in again in another tab, and then retry");
  return reply.json();
}

const tensorsOf = (side) => steps.flatMap((step) => [...step[side].values()]).filter(Boolean);

function freeName(wanted) {
  const used = new Set([...tensorsOf("inputs"), ...tensorsOf("outputs")]);
  let name = wanted;
  for (let number = 2; used.has(name); number++) name = `${wanted}_${number}`;
  return name;
}

function nameOutputs(step) {
  for (const { name } of step.choices.outputs) {
    if (!step.outputs.has(name)) step.outputs.set(name, freeName(name));
  }
}

// An input is joined to an output that is still returned and has its type, if there is one.
function wire(step) {
  const kind = (port) => port.type.replace(/-?\d+(?=[,\]])/g, "");
  const spare = steps.filter((each) => each !== step).reverse().flatMap((each) =>
    each.choices.outputs.map((port) => ({ kind: kind(port), tensor: each.outputs.get(port.name) })));
  for (const port of step.choices.inputs.filter((each) => each.required && !step.inputs.has(each.name))) {
    const match = spare.find((each) => each.kind === kind(port) && returned.has(each.tensor));
    returned.delete(match?.tensor);
    step.inputs.set(port.name, match?.tensor ?? freeName(port.name));
  }
}

async function addStep() {
  const model = document.getElementById("new-model").value;
  const choices = await choicesOf(model);
  const step = { model, version: choices.version, choices, inputs: new Map(), outputs: new Map() };
  steps.push(step);
  wire(step);
  nameOutputs(step);
  step.outputs.forEach((tensor) => returned.add(tensor));
  draw();
  write();
}

async function changeVersion(step, version) {
  Object.assign(step, { version, choices: await choicesOf(step.model, version) });
  for (const side of ["inputs", "outputs"]) {
    step[side] = new Map([...step[side]].filter(([name]) => step.choices[side].some((port) => port.name === name)));
  }
  wire(step);
  nameOutputs(step);
  draw();
  write();
}

// Those who took the tensor go on taking it under its new name.
function renameOutput(step, port, name) {
  const old = step.outputs.get(port);
  step.outputs.set(port, name);
  if (returned.delete(old)) returned.add(name);
  for (const other of steps) {
    for (const [input, tensor] of other.inputs) if (tensor === old) other.inputs.set(input, name);
  }
  for (const field of document.querySelectorAll(".takes input")) if (field.value === old) field.value = name;
}

function describe() {
  const made = new Set(tensorsOf("outputs"));
  const inputs = [...new Set(tensorsOf("inputs"))].filter((name) => !made.has(name));
  const outputs = [...returned].filter((name) => made.has(name) || inputs.includes(name));
  document.getElementById("tensors").replaceChildren(...[...inputs, ...made].map((name) => new Option(name)));
  summary.textContent = steps.length
    ? `Callers send ${inputs.join(", ") || "nothing"}, and get ${outputs.join(", ") || "nothing"}.` : "";
  return { inputs, outputs };
}

function write() {
  const names = describe();
  const needed = new Set([...tensorsOf("inputs"), ...returned]);
  const ports = (side) => names[side].map((name) => stated[side].find((port) => port.name === name && port.type) ?? name);
  const used = (tensors) => Object.fromEntries([...tensors].filter(([, tensor]) => tensor && needed.has(tensor)));
  const written = steps.map(({ model, version, inputs, outputs }) => (
    { model, version: version || undefined, inputs: used(inputs), outputs: used(outputs) }));
  json.value = steps.length ? JSON.stringify({ inputs: ports("inputs"), outputs: ports("outputs"), steps: written }, null, 2) : "";
}

async function read() {
  stated = { inputs: [], outputs: [], steps: [], ...JSON.parse(json.value || "{}") };
  returned = new Set(stated.outputs.map((port) => port.name ?? port));
  steps = await Promise.all(stated.steps.map(async (step) => ({
    model: step.model,
    version: String(step.version ?? ""),
    choices: await choicesOf(step.model, step.version ?? ""),
    inputs: new Map(Object.entries(step.inputs ?? {})),
    outputs: new Map(Object.entries(step.outputs ?? {})),
  })));
  steps.forEach(nameOutputs);
  draw();
  describe();
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function portRow(port, ...fields) {
  const type = element("code", { className: "quiet" }, port.type + (port.required === false ? " optional" : ""));
  return element("tr", {}, element("th", {}, port.name, " ", type), ...fields.map((field) => element("td", {}, field)));
}

function drawStep(step, index) {
  const card = document.getElementById("step").content.cloneNode(true);
  const title = `Step ${index + 1}`;
  card.querySelector("h2").textContent = `${title}: ${step.model}`;
  const select = Object.assign(card.querySelector("select"), { ariaLabel: `${title}, version` });
  const { labels, aliases, inputs, outputs } = step.choices;
  select.append(
    ...labels.map((label) => new Option(`Version ${label}`, label)),
    ...aliases.map((alias) => new Option(`Follow ${alias}`, alias)),
    new Option("Follow the default", ""));
  if (![...labels, ...aliases, ""].includes(step.version)) select.append(new Option(`${step.version} (not served)`, step.version));
  select.value = step.version;
  select.onchange = () => inTurn(() => changeVersion(step, select.value));
  card.querySelector("button").ariaLabel = `Remove step ${index + 1}, ${step.model}`;
  card.querySelector("button").onclick = () => inTurn(() => {
    steps = steps.filter((each) => each !== step);
    const taken = tensorsOf("inputs");
    for (const tensor of step.inputs.values()) {
      if (tensorsOf("outputs").includes(tensor) && !taken.includes(tensor)) returned.add(tensor);
    }
    draw();
    write();
  });
  for (const port of inputs) {
    const field = element("input", { type: "text", value: step.inputs.get(port.name) ?? "", ariaLabel: `${title}, input ${port.name}` });
    field.setAttribute("list", "tensors");
    field.oninput = () => { step.inputs.set(port.name, field.value); write(); };
    card.querySelector(".takes tbody").append(portRow(port, field));
  }
  for (const port of outputs) {
    const tensor = () => step.outputs.get(port.name);
    const field = element("input", { type: "text", value: tensor(), required: true, ariaLabel: `${title}, output ${port.name}` });
    field.onchange = () => { renameOutput(step, port.name, field.value); write(); };
    const box = element("input", { type: "checkbox", checked: returned.has(tensor()), ariaLabel: `${title}, return ${port.name}` });
    box.onchange = () => { returned[box.checked ? "add" : "delete"](tensor()); write(); };
    card.querySelector(".gives tbody").append(portRow({ ...port, required: true }, field, box));
  }
  return card;
}

function draw() {
  const redraw = () => document.getElementById("steps").replaceChildren(...steps.map(drawStep));
  keepingFocus(redraw, document.getElementById("new-model"));
}

document.getElementById("add-step")?.addEventListener("click", () => inTurn(addStep));
json.addEventListener("change", () => inTurn(read));
// Saving must not outrun a step that is still being added.
json.form.addEventListener("submit", (event) => {
  event.preventDefault();
  pending.then(() => json.form.submit());
});
inTurn(read);
