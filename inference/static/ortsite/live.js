"use strict";

const REFRESH_MS = 10_000;

setInterval(async () => {
  if (document.hidden || !getSelection().isCollapsed) return;
  const html = await fetch(location.href).then((reply) => reply.text(), () => "");
  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("live");
  document.getElementById("live").classList.toggle("stale", !fresh);
  if (fresh) keepingFocus(() => document.getElementById("live").replaceWith(fresh));
}, REFRESH_MS);
