"use strict";

// The upload form names what "Keep versions" would delete, and asks, before it sends any file.
const pruning = document.getElementById("pruning");
const uploadForm = pruning.closest("form");
const consentBox = () => pruning.querySelector("input");
let lastQuestion, lastAnswer;

async function askAboutPruning() {
  const { name, version } = uploadForm.elements;
  const question = (lastQuestion = new URLSearchParams({ name: name.value, version: version.value }));
  const html = await fetch(`${pruning.dataset.url}?${question}`, { redirect: "error" })
    .then((reply) => (reply.ok ? reply.text() : null))
    .catch(() => null);
  if (html === null || question !== lastQuestion) return; // The server asks again in any case.
  if (html === lastAnswer) return; // The box keeps its tick.
  pruning.innerHTML = lastAnswer = html; // Our own template, which has escaped the names.
}

uploadForm.addEventListener("input", (event) => event.target.type === "text" && askAboutPruning());
askAboutPruning();
