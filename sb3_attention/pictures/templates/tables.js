// The table of a vector or of tokens, and the bars of the actions.
const UNITS = { p: "Probability", Q: "Q-value", mean: "Mean action, before any scaling to its bounds" };
const MAX_BARS = 18;

// At most so many actions, in their order: those that must be shown, and then the likeliest.
function likeliest(agent, seen, most, musts) {
  const size = (i) => (agent.unit === "mean" ? Math.abs(seen.preferences[i]) : seen.preferences[i]);
  const ranked = range(data.actions.length).sort((a, b) => size(b) - size(a));
  return [...new Set([...musts.filter((i) => i in ranked), ...ranked])].slice(0, most).sort((a, b) => a - b);
}

const cutNote = (count) => (count < data.actions.length ? `, for the likeliest ${count} of ${data.actions.length} actions` : "");
const roles = (action, explained, taken) => `${action === explained ? "explained" : ""} ${action === taken ? "taken" : ""}`;

// A line for each input or token: its name, its numbers, and a coloured cell from each of `maps`.
function drawMatrix(table, agent, seen, { title, names, maps, classes }, scale) {
  const numbers = !seen.observation ? [] : agent.columns.length ? agent.columns.slice(0, seen.observation[0].length) : [""];
  const padding = new Set(seen.padding);
  table.replaceChildren();
  table.classList.toggle("many", names.length > 6);
  table.classList.toggle("crowded", names.length > 12);
  table.style.setProperty("--columns", names.length);
  table.classList.toggle("wide", numbers.length > 1);
  const [titles, head] = [table.createTHead().insertRow(), table.tHead.insertRow()];
  [titles, head].forEach((line) => add(line, "td"));
  const more = agent.columns.length > numbers.length ? ` (first ${numbers.length} columns)` : "";
  if (numbers.length) add(titles, "th", numbers.length > 1 ? `Observation${more}` : "Input", { colSpan: numbers.length, className: "title number" });
  add(titles, "th", title, { colSpan: names.length, className: "title" });
  numbers.forEach((name) => add(head, "th", name, { scope: "col", className: "number" }));
  names.forEach((name, i) => add(add(head, "th", "", { scope: "col", className: `asker ${classes?.[i] ?? ""}` }), "span", name));
  const body = table.createTBody();
  agent.rows.forEach((name, row) => {
    const line = add(body, "tr", "", { className: padding.has(row) ? "padding" : "" });
    const label = add(line, "th", "", { scope: "row" });
    add(label, "span", name);
    if (padding.has(row)) {
      numbers.forEach(() => add(line, "td", "", { className: "number" }));
      add(line, "td", "padding", { colSpan: names.length });
      return;
    }
    // On a narrow screen, this stands in for the columns of numbers.
    add(label, "small", numbers.flatMap((column, i) => (Math.abs(seen.observation[row][i] ?? 1) < 1e-9 ? [] : `${column}: ${brief(seen.observation[row][i], 2)}`.replaceAll(" ", "\u00a0"))).join(", "));
    numbers.forEach((_, i) => add(line, "td", fixed(seen.observation[row][i]), { className: "number" }));
    maps.forEach((values, i) => {
      const rgb = scale.colour(values[row]);
      const cell = add(line, "td", names.length > 12 ? "" : fixed(values[row], Math.max(-scale.low, scale.high)), { className: "cell", title: `${names[i]}: ${brief(values[row])}` });
      Object.assign(cell.style, { background: `rgb(${rgb})`, color: 0.3 * rgb[0] + 0.6 * rgb[1] + 0.1 * rgb[2] > 130 ? "black" : "white" });
    });
  });
}

function drawBars(table, agent, seen, explained, taken) {
  const shown = likeliest(agent, seen, MAX_BARS, [explained, taken]);
  table.replaceChildren();
  add(table, "caption", UNITS[agent.unit] + cutNote(shown.length) + (taken === null ? "" : " (► taken)"));
  const top = agent.unit === "p" ? 1 : extent(seen.preferences.map(Math.abs))[1] || 1;
  shown.forEach((i) => {
    const [line, value] = [add(table, "tr"), seen.preferences[i]];
    add(line, "th", data.actions[i], { className: roles(i, explained, taken) });
    add(line, "td", fixed(value));
    Object.assign(add(add(line, "td"), "div").style, { width: `${100 * Math.abs(value) / top}%`, background: value < 0 ? "#d55e00" : "" });
  });
}
