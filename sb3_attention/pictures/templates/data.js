// The recording, and small helpers.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const last = data.steps.length - 1;
const range = (count) => Array.from({ length: count }, (_, i) => i);
const clamp = (number, low, high) => Math.min(Math.max(number, low), high);
const extent = (values) => values.reduce(([low, high], x) => [Math.min(low, x), Math.max(high, x)], [Infinity, -Infinity]);

function brief(number, digits = 3) {
  if (number === null) return "none";
  return String(Math.abs(number) >= 10 ** digits ? Math.round(number) : Number(number.toPrecision(digits)));
}

// With decimals that suit the largest number beside it.
function fixed(number, largest = 1) {
  if (number === null || Math.abs(number) >= 100 || (number === 0 && largest < 0.01)) return brief(number);
  return largest < 0.01 ? number.toExponential(0) : number.toFixed(largest < 0.1 ? 3 : 2).replace(/^-(?=[0.]+$)/, "");
}

function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }, properties));
}

// Undoes page.py's `_packed`. The result gives one map by its index.
async function unpack({ shape, levels, data: text }) {
  const deflated = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
  const bytes = await new Response(deflated.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  const ends = new Float32Array(bytes, 0, 2 * shape[0]);
  const integers = new (levels < 256 ? Uint8Array : Uint16Array)(bytes, ends.byteLength);
  const size = integers.length / shape[0];
  return (i) => Array.from(integers.subarray(i * size, (i + 1) * size), (level) => ends[2 * i] + ends[2 * i + 1] * level / levels);
}

async function load(source) {
  if (!source) return null;
  const image = Object.assign(new Image(), { src: source });
  await image.decode();
  return image;
}
