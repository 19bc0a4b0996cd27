"use strict";
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const last = data.screens.length - 1;
// Okabe and Ito's colours, which suit colour-blind readers, then two greys.
const COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#000000", "#C8BC22", "#999999", "#555555"];
const UNITS = { p: "probability", Q: "Q-value", mean: "mean action" };
let clicked = null; // A point of the frame, from 0 to 1 on each axis.
let timer = null;
let draws = 0;

// One array for each index of the first axis.
function unpack({ shape, scale, data: text }) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const values = Array.from(new Int16Array(bytes.buffer), (integer) => integer * scale);
  return chunks(values, values.length / shape[0]);
}
const chunks = (values, size) => Array.from({ length: values.length / size }, (_, i) => values.slice(i * size, (i + 1) * size));
const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
const brief = (number) => String(Number(number.toPrecision(3)));

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

// The chosen method's maps, a row for each action, and the row to show. Null if the policy lacks the method.
function chosenMaps(step) {
  const choice = $("action").value;
  const packed = (choice === "value" ? step.valueMaps : step.actionMaps)[$("method").value];
  if (!packed) return null;
  let rows = unpack(packed);
  const signed = $("difference").checked && choice !== "value";
  if (signed) {
    const mean = rows[0].map((_, i) => rows.reduce((sum, row) => sum + row[i], 0) / rows.length);
    rows = rows.map((row) => row.map((value, i) => (Math.abs(value - mean[i]) < packed.scale / 4 ? 0 : value - mean[i])));
  }
  const best = step.preferences.indexOf(Math.max(...step.preferences));
  const index = choice === "value" ? 0 : choice === "best" ? best : Number(choice);
  return { rows, index, signed, shape: packed.shape.slice(1), names: choice === "value" ? ["value"] : data.actions };
}

// What the clicked position attends to: one row of the block's picture.
function attentionRow({ shape, peaks }, image) {
  const [height, width] = shape;
  const [y, x] = [Math.floor(clicked.y * height), Math.floor(clicked.x * width)];
  const context = Object.assign(document.createElement("canvas"), { width: image.width, height: 1 }).getContext("2d");
  context.drawImage(image, 0, -(y * width + x));
  const [peak] = unpack(peaks)[y * width + x];
  const levels = context.getImageData(0, 0, image.width, 1).data.filter((_, i) => i % 4 === 0);
  return { values: Array.from(levels, (level) => peak * level / 63), shape, x, y };
}

// Adds a map to the picture: red above zero, blue below. With onCorners its outer points lie on the picture's edges.
function overlay(canvas, values, [height, width], onCorners) {
  const small = Object.assign(document.createElement("canvas"), { width, height });
  const pixels = new ImageData(width, height);
  const top = largest(values) || 1;
  values.forEach((value, i) => pixels.data.set([255 * value / top, -110 * value / top, -255 * value / top, 255], 4 * i));
  small.getContext("2d").putImageData(pixels, 0, 0);
  const context = canvas.getContext("2d");
  const inset = onCorners ? 0.5 : 0;
  Object.assign(context, { globalCompositeOperation: "lighter", imageSmoothingEnabled: true });
  context.drawImage(small, inset, inset, width - 2 * inset, height - 2 * inset, 0, 0, canvas.width, canvas.height);
  context.globalCompositeOperation = "source-over";
}

function drawMatrix(table, inputs, { rows, index, signed, names }) {
  const head = add(table, "tr");
  ["", ...inputs].forEach((name) => add(head, "th", name));
  const top = largest(rows.flat()) || 1;
  rows.forEach((row, i) => {
    const line = add(table, "tr");
    add(line, "th", names[i]).style.fontWeight = i === index ? "bold" : "";
    for (const value of row) {
      const colour = signed && value > 0 ? "213, 94, 0" : "0, 114, 178";
      add(line, "td", value.toFixed(2)).style.background = `rgba(${colour}, ${0.75 * Math.abs(value) / top})`;
    }
  });
}

function drawPicture(panel, run, step, image, weights) {
  const [canvas, table, note] = [".picture", ".matrix", ".note"].map((name) => panel.querySelector(name));
  canvas.hidden = !image;
  if (image) {
    canvas.height = run.isImage ? 420 : 280;
    canvas.width = Math.round(canvas.height * image.width / image.height);
    const context = canvas.getContext("2d");
    context.imageSmoothingEnabled = !run.isImage;
    context.filter = run.fitsScreen && $("colour").checked ? "brightness(0.6)" : "none";
    context.drawImage(image, 0, 0, canvas.width, canvas.height);
    context.filter = "none";
  }
  table.replaceChildren();
  const block = step.blocks[$("block").value];
  const maps = chosenMaps(step);
  const hasBlock = $("block").value in run.steps[0].blocks;
  if (clicked && hasBlock && !block) {
    note.textContent = `This page keeps those weights for steps 0, ${data.blockStride}, ${2 * data.blockStride} and so on. ` +
      "Go to one, or record fewer steps. Escape goes back.";
  } else if (clicked && block && weights) {
    const { values, shape, x, y } = attentionRow(block, weights);
    overlay(canvas, values, shape, false);
    const [w, h] = [canvas.width / shape[1], canvas.height / shape[0]];
    Object.assign(canvas.getContext("2d"), { strokeStyle: "#0ff", lineWidth: 2 }).strokeRect(x * w, y * h, w, h);
    note.textContent = `What row ${y}, column ${x} attends to. Full red is a weight of ${brief(largest(values))}; ` +
      `uniform attention would be ${brief(1 / values.length)}. Escape goes back.`;
  } else if (!maps) {
    note.textContent = "This policy has no such map.";
  } else if (run.isImage) {
    const values = maps.rows[maps.index];
    // A map that is high everywhere would paint the whole frame red.
    const [top, floor] = [largest(values), maps.signed ? 0 : Math.min(...values)];
    overlay(canvas, values.map((value) => value - floor), maps.shape, $("method").value === "perturbation");
    note.textContent = `${$("method").value} for ${maps.names[maps.index]}. ` +
      (top ? `Full red is ${brief(top)}${maps.signed ? " above the mean, and full blue as far below" : `, and no red is ${brief(floor)}`}.` : "The map is all zero.") +
      (hasBlock ? " Click a position to see what it attends to." : "");
  } else {
    drawMatrix(table, run.inputs, maps);
    note.textContent = `${$("method").value}: a weight for each input.`;
  }
}

function drawBars(table, run, step) {
  table.replaceChildren();
  const top = run.unit === "p" ? 1 : largest(step.preferences) || 1;
  step.preferences.forEach((value, i) => {
    const line = add(table, "tr");
    add(line, "th", data.actions[i]);
    add(line, "td", value.toFixed(2));
    const width = `${100 * Math.abs(value) / top}%`;
    Object.assign(add(add(line, "td"), "div").style, { width, background: COLOURS[i % COLOURS.length] });
  });
}

function plot(canvas, title, series, now) {
  const context = canvas.getContext("2d");
  const all = series.flat();
  const [low, high] = [all.reduce((a, b) => Math.min(a, b)), all.reduce((a, b) => Math.max(a, b))];
  const [left, top, bottom] = [56, 28, canvas.height - 20];
  const x = (t) => left + (canvas.width - left - 8) * t / (last || 1);
  const y = (value) => bottom - (bottom - top) * (value - low) / (high - low || 1);
  context.clearRect(0, 0, canvas.width, canvas.height);
  Object.assign(context, { font: "13px sans-serif", fillStyle: "#222", textAlign: "left" });
  context.fillText(title, left, 20);
  context.fillText("step 0", left, canvas.height - 4);
  context.textAlign = "right";
  context.fillText(last, x(last), canvas.height - 4);
  context.fillText(brief(high), left - 6, top + 8);
  context.fillText(brief(low), left - 6, bottom);
  series.forEach((values, i) => {
    context.strokeStyle = COLOURS[i % COLOURS.length];
    context.beginPath();
    values.forEach((value, t) => context.lineTo(x(t), y(value)));
    context.stroke();
  });
  context.fillRect(x(now), top, 1, bottom - top);
}

async function load(source) {
  if (!source) return null;
  const image = Object.assign(new Image(), { src: source });
  await image.decode();
  return image;
}

async function draw() {
  const [now, mine] = [Number($("time").value), ++draws];
  const sourceOf = (run) => (run.isImage && !(run.fitsScreen && $("colour").checked) ? null : data.screens[now]) ?? run.steps[now].frame;
  const images = await Promise.all(data.runs.map((run) => load(sourceOf(run))));
  const weights = await Promise.all(data.runs.map((run) => load(clicked && run.steps[now].blocks[$("block").value]?.picture)));
  if (mine !== draws) return; // A later draw has overtaken this one.
  data.runs.forEach((run, i) => {
    const [panel, step] = [$("runs").children[i], run.steps[now]];
    drawPicture(panel, run, step, images[i], weights[i]);
    drawBars(panel.querySelector(".bars"), run, step);
    const preferences = data.actions.map((_, action) => run.steps.map((each) => each.preferences[action]));
    plot(panel.querySelector(".preferences"), UNITS[run.unit], preferences, now);
    plot(panel.querySelector(".value"), `value: ${brief(step.value)}`, [run.steps.map((each) => each.value)], now);
  });
  $("step").textContent = `step ${now} of ${last}`;
}

function goTo(step) {
  $("time").value = step;
  draw();
}

function togglePlay() {
  timer = timer ? clearInterval(timer) : setInterval(() => goTo((Number($("time").value) + 1) % (last + 1)), 1000 / 15);
  $("play").textContent = timer ? "Pause" : "Play";
}

const keysOf = (part) => [...new Set(data.runs.flatMap((run) => Object.keys(run.steps[0][part])))];
keysOf("actionMaps").forEach((name) => $("method").add(new Option(name)));
keysOf("blocks").forEach((name) => $("block").add(new Option(name)));
$("block").parentElement.hidden = !$("block").length;
$("colour").parentElement.hidden = !data.runs.some((run) => run.fitsScreen);
$("action").add(new Option(data.runs[0].unit === "mean" ? "the highest output" : "the likeliest action", "best"));
data.actions.forEach((name, i) => $("action").add(new Option(name, i)));
$("action").add(new Option("the value", "value"));
$("time").max = last;
for (const id of ["method", "action"]) $(id).value = data.start[id];
for (const id of ["colour", "difference"]) $(id).checked = data.start[id];

for (const run of data.runs) {
  $("runs").append($("panel").content.cloneNode(true));
  const panel = $("runs").lastElementChild;
  const canvas = panel.querySelector(".picture");
  panel.querySelector("h2").textContent = run.label;
  if (!Object.keys(run.steps[0].blocks).length) continue;
  canvas.classList.add("clickable");
  canvas.addEventListener("click", (event) => {
    const within = (offset, size) => Math.min(Math.max(offset / size, 0), 0.999);
    clicked = { x: within(event.offsetX, canvas.clientWidth), y: within(event.offsetY, canvas.clientHeight) };
    draw();
  });
}
for (const id of ["time", "block", "colour"]) $(id).addEventListener("input", draw);
for (const id of ["method", "action", "difference"]) {
  $(id).addEventListener("input", () => {
    clicked = null;
    draw();
  });
}
$("play").addEventListener("click", togglePlay);
document.addEventListener("keydown", (event) => {
  if (event.key === "ArrowRight" || event.key === "ArrowLeft") goTo(Number($("time").value) + (event.key === "ArrowRight" ? 1 : -1));
  else if (event.key === " " && !event.target.matches("button, select, [type=checkbox]")) togglePlay();
  else if (event.key === "Escape") {
    clicked = null;
    draw();
  } else return;
  event.preventDefault();
});
draw();
