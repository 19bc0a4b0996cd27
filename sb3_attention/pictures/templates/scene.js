// A table's rows as marks on the screen, as scene.py draws them.
const { INNER, THICKEST, FEW, LABELS, LABELLED } = data.rings;

// Of a map over a table's numbers, each row's strongest.
function rowWeights(values, count) {
  const width = values.length / count;
  return range(count).map((row) => values.slice(row * width, (row + 1) * width).reduce((a, b) => (Math.abs(b) > Math.abs(a) ? b : a)));
}

function drawMarks(canvas, screen, points, weights, names, scale) {
  const [context, side] = [canvas.getContext("2d"), Math.sqrt(canvas.width * canvas.height * Math.min(FEW / points.length, 1))];
  // The canvas's pixels in one of the page's.
  const unit = Math.max(canvas.width / canvas.clientWidth, canvas.height / canvas.clientHeight);
  const marks = points
    .flatMap((point, row) => (point ? { row, x: point[0] * canvas.width, y: point[1] * canvas.height, share: Math.abs(weights[row]) / scale.high } : []))
    .sort((a, b) => a.share - b.share);
  for (const { row, x, y, share } of marks) {
    const thickness = side * THICKEST * share + unit;
    context.beginPath();
    context.arc(x, y, side * INNER + thickness / 2, 0, 2 * Math.PI);
    if (share >= LABELLED) Object.assign(context, { strokeStyle: "black", lineWidth: thickness + 2 * unit }).stroke();
    Object.assign(context, { strokeStyle: `rgb(${scale.colour(weights[row])})`, lineWidth: thickness }).stroke();
  }
  // An object shows through its neighbours' rings.
  const windows = new Path2D();
  for (const { x, y } of marks) {
    windows.moveTo(x, y);
    windows.arc(x, y, 0.9 * side * INNER, 0, 2 * Math.PI);
  }
  context.save();
  context.clip(windows);
  context.globalAlpha = 0.5;
  context.drawImage(screen, 0, 0, canvas.width, canvas.height);
  context.restore();
  Object.assign(context, { font: `${12 * unit}px system-ui, sans-serif`, textBaseline: "middle" });
  const labels = [];
  for (const { row, x, y, share } of marks.slice(-LABELS).reverse().filter((mark) => mark.share >= LABELLED)) {
    const [width, height, radius] = [context.measureText(names[row]).width + 4 * unit, 15 * unit, side * (INNER + THICKEST * share) + 3 * unit];
    const [left, top] = [clamp(x - width / 2, 0, canvas.width - width), y > radius + height ? y - radius - height : y + radius];
    if (labels.some((other) => Math.abs(other.top - top) < height && left < other.left + other.width && other.left < left + width)) continue;
    labels.push({ left, top, width });
    Object.assign(context, { fillStyle: "white" }).fillRect(left, top, width, height);
    Object.assign(context, { fillStyle: "black" }).fillText(names[row], left + 2 * unit, top + height / 2);
  }
}
