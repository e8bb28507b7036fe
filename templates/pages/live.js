// Every page works without this. It adds the theme switch, confirmations, and live regions.
"use strict";

const DOUBLE_CLICK_MS = 600;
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
  if (event.target.method !== "post") return;
  // The second half of a double click would land on the next page's button, before anyone has read that page.
  if (Date.now() - sessionStorage.lastPostAt < DOUBLE_CLICK_MS) return event.preventDefault();
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  sessionStorage.lastPostAt = Date.now();
});

// Changes only what differs, so that focus, scrolling, selections and typed text all stay.
function mend(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE || old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  // A form that now does something else must not inherit the focus, and with it a key press.
  if (old.getAttribute("action") !== fresh.getAttribute("action")) return old.replaceWith(fresh);
  // What the reader has folded or unfolded stays so.
  if (old.nodeName === "DETAILS") fresh.open = old.open;
  if (old.hasAttribute("data-keep-order")) return mendRows(old, fresh);
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, place) => (olds[place] ? mend(olds[place], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

// A new row goes last, since a row that moved could bring another stream's button under the pointer.
function mendRows(old, fresh) {
  const freshRows = new Map([...fresh.children].map((row) => [row.id, row]));
  for (const row of [...old.children]) {
    if (freshRows.has(row.id)) mend(row, freshRows.get(row.id));
    else row.remove();
    freshRows.delete(row.id);
  }
  old.append(...freshRows.values());
}

async function refresh() {
  const regions = document.querySelectorAll("[data-live]");
  if (regions.length === 0) return;
  const began = performance.now();
  if (!document.hidden) {
    const text = await fetch(location.href).then((answer) => answer.ok && answer.text()).catch(() => false);
    document.getElementById("offline").hidden = Boolean(text);
    const fresh = new DOMParser().parseFromString(text || "", "text/html");
    for (const region of regions) mend(region, fresh.getElementById(region.id) ?? region);
  }
  // A page that is slow to make is asked for less often, so that watching does not slow the work down.
  setTimeout(refresh, Math.max(1000, 5 * (performance.now() - began)));
}

addEventListener("DOMContentLoaded", () => setTimeout(refresh, 500));

// A browser may bring a page back from its memory, with buttons that no longer apply.
addEventListener("pageshow", (event) => event.persisted && location.reload());
