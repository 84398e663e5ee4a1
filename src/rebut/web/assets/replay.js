// The replay, and links within a card. They need no server, so they also work in a saved file.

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
  if (!by || takesKeys(document.activeElement)) return;
  event.preventDefault();
  move(by);
});

// What a link leads to must be in view and unfolded.
function reveal(hash) {
  const target = $(hash.slice(1));
  if (!target) return;
  if (target.closest(".present, .entry[hidden]")) {
    shown = null;
    draw();
  }
  for (let fold = target; (fold = fold?.closest("details")); fold = fold.parentElement) fold.open = true;
  target.scrollIntoView();
}

// A click too, since a link to the place that the address already names changes no hash.
main.addEventListener("click", (event) => reveal(event.target.closest("a[href^='#']")?.hash ?? ""));
addEventListener("hashchange", () => reveal(location.hash));

draw();
reveal(location.hash);
