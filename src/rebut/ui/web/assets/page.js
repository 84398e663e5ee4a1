// Keeps the page up to date, and steps through the transcript. The server does all the rendering.
"use strict";

const $ = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const main = document.querySelector("main");

// Make `old` read like `fresh`, keeping every node that can be kept: focus and selection live in them.
function patch(old, fresh) {
  let cursor = old.firstChild;
  const dropUntil = (node) => {
    while (cursor !== node) {
      const passed = cursor;
      cursor = cursor.nextSibling;
      passed.remove();
    }
  };
  for (const wanted of [...fresh.childNodes]) {
    const kept = counterpartOf(wanted, cursor);
    if (!kept) {
      old.insertBefore(wanted, cursor);
      continue;
    }
    dropUntil(kept);
    cursor = kept.nextSibling;
    if (kept instanceof Text) {
      if (kept.data !== wanted.data) kept.data = wanted.data;
    } else if (!kept.isEqualNode(wanted)) {
      copyAttributes(kept, wanted);
      patch(kept, wanted);
    }
  }
  dropUntil(null);
}

function counterpartOf(wanted, node) {
  if (wanted instanceof Text) return node instanceof Text ? node : null;
  while (node && (node.nodeName !== wanted.nodeName || node.id !== wanted.id)) node = node.nextSibling;
  return node;
}

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue; // What is unfolded is the reader's choice.
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
}

// The replay. It needs no server, so it also works in a saved file.

let shown = null; // The id of the last entry shown; null for the present.

function draw() {
  const entries = all(".entry");
  const index = entries.findIndex((entry) => entry.id === shown);
  const replaying = index >= 0;
  document.body.classList.toggle("replaying", replaying);
  $("replay").hidden = !entries.length;
  if (!entries.length) return;
  entries.forEach((entry, n) => (entry.hidden = replaying && n > index));
  $("then")?.replaceChildren(entries[index]?.querySelector("template").content.cloneNode(true) ?? "");
  $("step").max = entries.length;
  $("step").value = replaying ? index : entries.length;
  $("position").value = replaying ? `${index + 1} of ${entries.length}` : "Replay";
  $("step").ariaValueText = replaying ? $("position").value : "Latest";
  $("back").ariaDisabled = index === 0;
  $("forward").ariaDisabled = $("latest").ariaDisabled = !replaying;
}

function go(step) {
  const entry = all(".entry")[Math.max(0, step)];
  shown = entry?.id ?? null;
  draw();
  if (entry) entry.scrollIntoView({ block: "start" });
  else scrollTo(0, 0);
}

function move(by) {
  if (shown || by < 0) go($("step").valueAsNumber + by);
}

$("step").oninput = () => go($("step").valueAsNumber);
$("back").onclick = () => move(-1);
$("forward").onclick = () => move(1);
$("latest").onclick = () => move(Infinity);

addEventListener("keydown", (event) => {
  if ($("replay").hidden || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const by = { ArrowLeft: -1, ArrowRight: 1, Escape: Infinity }[event.key];
  if (!by) return;
  event.preventDefault();
  move(by);
});

// A link to a finding must find it in view and unfolded.
main.addEventListener("click", (event) => {
  const target = $(event.target.closest("a[href^='#']")?.hash.slice(1));
  if (target?.closest(".present")) {
    shown = null;
    draw();
  }
  for (let fold = target; (fold = fold?.closest("details")); fold = fold.parentElement) fold.open = true;
});

function tick() {
  for (const clock of all("time[data-since]")) {
    const seconds = Math.max(0, Math.floor((Date.now() - Date.parse(clock.dateTime)) / 1000));
    clock.textContent = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  }
}

// Following the server.

let source = null;

function update({ title, html }) {
  const wasAtEnd = scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - 40;
  const fresh = document.createElement("template");
  fresh.innerHTML = html;
  document.title = `${title} · rebut`;
  const known = all(".entry").length;
  patch(main, fresh.content);
  draw();
  tick();
  if (wasAtEnd && !shown) all(".entry")[known]?.scrollIntoView({ block: "nearest" });
}

function showConnection(isUp) {
  document.body.classList.toggle("offline", !isUp);
  // An ended debate reads the same without its server.
  $("connection").hidden = isUp || Boolean($("verdict")?.hasAttribute("data-ended"));
}

function follow() {
  // A browser has six connections for each server, so a tab out of sight keeps one only for a live debate.
  if (document.hidden && !document.querySelector(".progress")) {
    source?.close();
    source = null;
    return;
  }
  if (source) return;
  const query = new URLSearchParams(location.search);
  query.set("seen", document.body.dataset.version);
  source = new EventSource(`/events?${query}`);
  source.onopen = () => showConnection(true);
  source.onerror = () => {
    showConnection(false);
    source.close();
    source = null;
    setTimeout(follow, 1000);
  };
  source.onmessage = (message) => {
    document.body.dataset.version = message.lastEventId;
    update(JSON.parse(message.data));
    follow();
  };
}

draw();
if (document.body.dataset.version) {
  follow();
  tick();
  setInterval(tick, 1000);
  document.addEventListener("visibilitychange", follow);
}
