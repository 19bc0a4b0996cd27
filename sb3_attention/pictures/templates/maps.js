// Colour scales, and a map over a frame.
function scaleOf(values, signed, fromZero) {
  let [low, high] = extent(values);
  const isFlat = low === high;
  if (signed) [low, high] = [-(Math.max(-low, high) || 1), Math.max(-low, high) || 1];
  else if (fromZero || isFlat || low < high / 20) low = Math.min(low, 0);
  if (high <= low) high = low + 1;
  const ramp = data.ramps[$("cmap").value][Number(signed)];
  const colour = (value) => ramp[clamp(Math.round(255 * (value - low) / (high - low)), 0, 255)];
  // As in overlays.py: over a frame, a map is clear where it is low.
  const share = (value) => (signed ? Math.abs(value) / high : (value - low) / (high - low));
  const clear = signed ? data.clear[0] : clamp(share(Float64Array.from(values).sort()[values.length >> 1]), ...data.clear);
  const strength = (value) => ($("cmap").value === "red" ? 1 : clamp(2 * (share(value) - clear) / (1 - clear), 0, 1));
  return { low, high, isFlat, colour, strength };
}

// The median of each channel.
function backgroundOf(canvas) {
  const small = Object.assign(document.createElement("canvas"), { width: 24, height: 24 }).getContext("2d");
  small.drawImage(canvas, 0, 0, 24, 24);
  const pixels = small.getImageData(0, 0, 24, 24).data;
  return range(3).map((channel) => pixels.filter((_, i) => i % 4 === channel).sort()[24 * 12]);
}

// With a frame's `background`, the bar shows the colours as they look on that.
function drawScale(element, unit, { low, high, colour, strength, background }) {
  const looks = range(51).map((stop) => low + (high - low) * stop / 50).map((value) => {
    const alpha = background ? $("opacity").value * strength(value) : 1;
    return colour(value).map((part, i) => alpha * part + (background?.[i] ?? 0) * ($("cmap").value === "red" ? 1 : 1 - alpha));
  });
  const digits = clamp(2 + Math.ceil(Math.log10(Math.max(-low, high) / (high - low))), 3, 8);
  element.querySelector(".unit").textContent = unit;
  element.querySelector(".low").textContent = brief(low, digits);
  element.querySelector(".high").textContent = brief(high, digits);
  element.querySelector(".ramp").style.background = `linear-gradient(to right, ${looks.map((rgb) => `rgb(${rgb})`)})`;
}

// Each action's map minus their mean. All are zero if none differs by more than rounding, or by enough to be worth a colour.
function lessMean(maps, levels) {
  const [low, high] = extent(maps.flat());
  const mean = maps[0].map((_, i) => maps.reduce((sum, values) => sum + values[i], 0) / maps.length);
  const differences = maps.map((values) => values.map((value, i) => value - mean[i]));
  const largest = extent(differences.flat().map(Math.abs))[1];
  const noise = largest > data.same.within * Math.max(-low, high) ? (high - low) / levels : largest;
  return differences.map((values) => values.map((value) => (Math.abs(value) <= noise ? 0 : value)));
}

// A map at another size. With onCorners its outer points lie on the edges, as perturbation's do.
function interpolate(values, [height, width], [rows, columns], onCorners) {
  const places = (from, to) => range(to).map((i) => {
    const place = clamp(onCorners ? i * (from - 1) / (to - 1) : (i + 0.5) * from / to - 0.5, 0, from - 1);
    return [Math.floor(place), Math.ceil(place), place % 1];
  });
  const across = places(width, columns);
  const along = (y, [left, right, share]) => values[y * width + left] * (1 - share) + values[y * width + right] * share;
  return places(height, rows).flatMap(([top, bottom, share]) => across.map((x) => along(top, x) * (1 - share) + along(bottom, x) * share));
}

function drawFrame(canvas, image, isDimmed) {
  const zoom = Math.max(Math.floor(680 / Math.max(image.width, image.height)), 1);
  Object.assign(canvas, { width: zoom * image.width, height: zoom * image.height });
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingEnabled: false, fillStyle: "rgba(0, 0, 0, 0.4)" });
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  // A bright red sprite would hide a red map.
  if (isDimmed) context.fillRect(0, 0, canvas.width, canvas.height);
}

function drawOverlay(canvas, values, [height, width], scale) {
  const small = Object.assign(document.createElement("canvas"), { width, height });
  const pixels = new ImageData(width, height);
  values.forEach((value, i) => pixels.data.set([...scale.colour(value), 255 * scale.strength(value)], 4 * i));
  small.getContext("2d").putImageData(pixels, 0, 0);
  const context = canvas.getContext("2d");
  context.save();
  context.globalAlpha = Number($("opacity").value);
  context.globalCompositeOperation = $("cmap").value === "red" ? "lighter" : "source-over";
  context.drawImage(small, 0, 0, canvas.width, canvas.height);
  context.restore();
}

function drawOutline(canvas, [row, column], [height, width]) {
  const [w, h] = [canvas.width / width, canvas.height / height];
  for (const [strokeStyle, lineWidth] of [["black", 8], ["white", 4]]) {
    Object.assign(canvas.getContext("2d"), { strokeStyle, lineWidth }).strokeRect(column * w, row * h, w, h);
  }
}

// Where a click fell, from 0 to 1 down and across. The picture keeps its shape within its element.
function pointOn(canvas, event) {
  const zoom = Math.min(canvas.clientWidth / canvas.width, canvas.clientHeight / canvas.height);
  const share = (offset, outer, inner) => clamp(0.5 + (offset - outer / 2) / (inner * zoom), 0, 0.999);
  return [share(event.offsetY, canvas.clientHeight, canvas.height), share(event.offsetX, canvas.clientWidth, canvas.width)];
}
