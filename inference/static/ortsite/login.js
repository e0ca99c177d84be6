"use strict";

// A page asks whether its login still holds before it sends anything. If not, the person logs in
// in another tab, so that what was typed or chosen here is kept.
const loginDialog = document.getElementById("login-ended");

function isLoggedIn() {
  const request = new XMLHttpRequest();
  try {
    // A submit event can be stopped only while it is being handled, so this has to wait.
    request.open("GET", loginDialog.dataset.check, false);
    request.send();
  } catch {
    return true; // The server is away, which the page's own request will report.
  }
  if (request.status === 200) {
    // Each login replaces the CSRF token.
    for (const field of document.getElementsByName("csrfmiddlewaretoken")) field.value = request.responseText;
    for (const part of document.querySelectorAll("[data-token]")) part.dataset.token = request.responseText;
  }
  return request.status !== 401;
}

// Resolves to false if the person cancels.
function askForLogin() {
  loginDialog.returnValue = "";
  loginDialog.querySelector("[role=alert]").hidden = true;
  loginDialog.showModal();
  return new Promise((resolve) => {
    loginDialog.addEventListener("close", () => resolve(loginDialog.returnValue === "continue"), { once: true });
  });
}

async function requireLogin() {
  if (!isLoggedIn() && !(await askForLogin())) throw new Error("Your login has ended, so nothing was sent.");
}

loginDialog.querySelector("[value=cancel]").addEventListener("click", () => loginDialog.close());
loginDialog.querySelector("[value=continue]").addEventListener("click", () => {
  if (isLoggedIn()) loginDialog.close("continue");
  else loginDialog.querySelector("[role=alert]").hidden = false;
});

window.addEventListener(
  "submit",
  async (event) => {
    const { target: form, submitter } = event;
    if (form.getAttribute("method")?.toLowerCase() !== "post" || form.matches("#logout-form")) return;
    if (isLoggedIn()) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    if (await askForLogin()) form.requestSubmit(submitter);
  },
  { capture: true },
);
