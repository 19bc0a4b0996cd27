// The controls, and moving through the steps.
const panels = data.agents.map((agent, index) => new Panel(agent, index));
let now = 0;
let timer = null;
let isDrawing = false;
let isStale = false;

// A position's weights are not kept for every step.
const stride = () => (panels.some((panel) => panel.block) ? data.blockStride : 1);

// One draw at a time. Whatever changes meanwhile is drawn next.
async function draw() {
  isStale = true;
  if (isDrawing) return;
  isDrawing = true;
  try {
    while (isStale) {
      isStale = false;
      const [shown, step] = [now, data.steps[now]];
      (await Promise.all(panels.map((panel) => panel.prepare(shown)))).forEach((finish) => finish());
      $("step").textContent = `step ${shown} of ${last}`;
      $("taken").textContent = step.action;
      $("reward").textContent = brief(step.reward);
      $("return").textContent = brief(step.return, 4);
      $("ends").style.visibility = step.ends ? "" : "hidden";
      $("cursor").style.left = placeOf(shown);
      drawMemory(shown, goTo);
    }
  } finally {
    isDrawing = false;
  }
}

function goTo(step) {
  now = stride() * clamp(Math.round(step / stride()), 0, Math.floor(last / stride()));
  $("time").value = now;
  if (!timer) writeAddress(now, panels);
  draw();
}

const move = (count) => goTo(now + count * stride());
const redraw = () => goTo(now);

function togglePlay() {
  if (!timer && now + stride() > last) goTo(0);
  timer = timer ? clearInterval(timer) : setInterval(() => (now + stride() > last ? togglePlay() : move(1)), 1000 / Math.min(15, ...data.agents.map((agent) => agent.fps)));
  if (!timer) writeAddress(now, panels);
  $("play").textContent = timer ? "Pause" : "Play";
}

function leavePositions() {
  panels.forEach((panel) => (panel.part("method").value = panel.method));
  redraw();
}

// Agents side by side show the same method, if they have it.
function chooseMethod(chooser) {
  const method = chooser.part("method").value;
  for (const panel of panels.filter((each) => each.titles.has(method))) {
    panel.part("method").value = panel.method = method;
  }
  redraw();
}

const first = data.agents[0];
if (first.is_discrete) $("explain").add(new Option("the action taken", "taken"));
$("explain").add(new Option(!first.is_discrete ? "the highest output" : first.unit === "Q" ? "the best action" : "the likeliest action", "best"));
data.actions.forEach((name, i) => $("explain").add(new Option(name, i)));
$("explain").add(new Option("the value", "value"));
Object.keys(data.ramps).forEach((name) => $("cmap").add(new Option(name === "red" ? "red, as in the papers" : name, name)));
$("colour").parentElement.hidden = !data.agents.some((agent) => agent.fits_screen);
$("opacity").parentElement.hidden = !data.agents.some((agent) => agent.is_image);
$("difference").parentElement.hidden = data.actions.length < 2;
$("time").max = last;
for (const id of ["explain", "opacity"]) $(id).value = data.start[id];
$("colour").checked = first.colour;

for (const panel of panels) {
  panel.part("method").addEventListener("input", () => chooseMethod(panel));
  panel.part("position").addEventListener("input", () => {
    panel.showTypedPosition();
    redraw();
  });
  panel.part("leave").addEventListener("click", leavePositions);
  panel.part("picture").addEventListener("click", (event) => {
    if (!panel.hasBlocks) return;
    panel.showPosition(pointOn(panel.part("picture"), event));
    redraw();
  });
}
for (const id of ["cmap", "opacity", "colour"]) $(id).addEventListener("input", redraw);
for (const id of ["explain", "difference"]) $(id).addEventListener("input", leavePositions);
$("time").addEventListener("input", () => goTo(Number($("time").value)));
$("play").addEventListener("click", togglePlay);
$("back").addEventListener("click", () => move(-1));
$("forward").addEventListener("click", () => move(1));
// A control that a pointer has pressed gives the space bar back. One that the keyboard has reached keeps it.
document.addEventListener("click", (event) => event.detail && event.target.matches("button, [type=checkbox]") && event.target.blur());
window.addEventListener("hashchange", () => goTo(readAddress(panels)));
document.addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") leavePositions();
  else if (direction && !event.target.matches("#opacity, [type=number], .scroller")) move(direction * (event.shiftKey ? 10 : 1));
  else if (event.key === " " && !event.target.matches("button, select, [type=checkbox]")) togglePlay();
  else return;
  event.preventDefault();
});
buildTimeline(goTo);
goTo(readAddress(panels));
