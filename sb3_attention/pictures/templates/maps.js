// Colour scales, and a map over a frame.
function scaleOf(values, signed, fromZero) {
  let [low, high] = extent(values);
  const isFlat = low === high;
  if (signed) [low, high] = [-(Math.max(-low, high) || 1), Math.max(-low, high) || 1];
  else if (fromZero || isFlat) low = Math.min(low, 0);
  if (high <= low) high = low + 1;
  const ramp = data.ramps[$("cmap").value][Number(signed)];
  return { low, high, ramp, isFlat, colour: (value) => ramp[clamp(Math.round(255 * (value - low) / (high - low)), 0, 255)] };
}

function drawScale(element, unit, { low, high, ramp }) {
  const digits = clamp(2 + Math.ceil(Math.log10(Math.max(-low, high) / (high - low))), 3, 8);
  element.querySelector(".unit").textContent = unit;
  element.querySelector(".low").textContent = brief(low, digits);
  element.querySelector(".high").textContent = brief(high, digits);
  element.querySelector(".ramp").style.background = `linear-gradient(to right, ${ramp.filter((_, i) => i % 5 === 0).map((rgb) => `rgb(${rgb})`)})`;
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
  values.forEach((value, i) => pixels.data.set([...scale.colour(value), 255], 4 * i));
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
