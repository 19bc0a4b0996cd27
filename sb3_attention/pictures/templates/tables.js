// The table of a vector or of tokens, and the bars of the actions.
const UNITS = { p: "Probability", Q: "Q-value", mean: "Mean action, before any scaling to its bounds" };

// A line for each input or token: its name, its numbers, and a coloured cell from each of `maps`.
function drawMatrix(table, agent, seen, { title, names, maps, explained }, scale) {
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
  names.forEach((name, i) => add(add(head, "th", "", { scope: "col", className: i === explained ? "asker explained" : "asker" }), "span", name));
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
    add(label, "small", numbers.flatMap((column, i) => (seen.observation[row][i] === 0 ? [] : `${column}: ${brief(seen.observation[row][i], 2)}`.replaceAll(" ", "\u00a0"))).join(", "));
    numbers.forEach((_, i) => add(line, "td", fixed(seen.observation[row][i]), { className: "number" }));
    maps.forEach((values, i) => {
      const rgb = scale.colour(values[row]);
      const cell = add(line, "td", names.length > 12 ? "" : fixed(values[row], Math.max(-scale.low, scale.high)), { className: "cell", title: `${names[i]}: ${brief(values[row])}` });
      Object.assign(cell.style, { background: `rgb(${rgb})`, color: 0.3 * rgb[0] + 0.6 * rgb[1] + 0.1 * rgb[2] > 130 ? "black" : "white" });
    });
  });
}

function drawBars(table, agent, seen, explained) {
  table.replaceChildren();
  add(table, "caption", UNITS[agent.unit]);
  const top = agent.unit === "p" ? 1 : extent(seen.preferences.map(Math.abs))[1] || 1;
  seen.preferences.forEach((value, i) => {
    const line = add(table, "tr");
    add(line, "th", data.actions[i], { className: i === explained ? "explained" : "" });
    add(line, "td", fixed(value));
    Object.assign(add(add(line, "td"), "div").style, { width: `${100 * Math.abs(value) / top}%`, background: value < 0 ? "#d55e00" : "" });
  });
}
