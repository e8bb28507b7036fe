// Every page works without this. It adds the theme switch, confirmations, and live regions.
"use strict";

const page = document.documentElement;
if (localStorage.theme) page.dataset.theme = localStorage.theme;

addEventListener("click", (event) => {
  if (event.target.id === "theme") {
    const now = page.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    localStorage.theme = page.dataset.theme = now === "dark" ? "light" : "dark";
  } else if (event.target.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// Changes only what differs, so that focus, scrolling, selections and typed text all stay.
function mend(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE || old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  // A form that now does something else must not inherit the focus, and with it a key press.
  if (old.getAttribute("action") !== fresh.getAttribute("action")) return old.replaceWith(fresh);
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, place) => (olds[place] ? mend(olds[place], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

async function refresh() {
  const regions = document.querySelectorAll("[data-live]");
  if (regions.length === 0) return;
  if (!document.hidden) {
    const text = await fetch(location.href).then((answer) => answer.ok && answer.text()).catch(() => false);
    document.getElementById("offline").hidden = Boolean(text);
    const fresh = new DOMParser().parseFromString(text || "", "text/html");
    for (const region of regions) mend(region, fresh.getElementById(region.id) ?? region);
  }
  setTimeout(refresh, 1000);
}

addEventListener("DOMContentLoaded", () => setTimeout(refresh, 500));
