// The values and rewards of all steps. It is drawn once, and only its cursor moves.
const placeOf = (step) => `${100 * (step + 0.5) / (last + 1)}%`;

function addLane(title, values, colour, asStems) {
  const [low, high] = extent(asStems ? [0, ...values] : values);
  const [least, most] = extent(values).map((end) => brief(end));
  const y = (value) => (high > low ? (high - value) / (high - low) : 0.5).toFixed(3);
  const stem = (value, t) => (value ? `M${t + 0.5} ${y(0)}V${y(value)}` : "");
  const line = (value, t) => `${t ? "L" : "M"}${t + 0.5} ${y(value)}h0`;
  add($("timeline"), "span", least === most ? `${title}, always ${least}` : `${title}, from ${least} to ${most}`).style.color = colour;
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", `0 0 ${last + 1} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("stroke", colour);
  path.setAttribute("d", asStems ? values.map(stem).join("") : values.map(line).join(""));
  $("timeline").appendChild(svg).append(path);
}

function buildTimeline(goTo) {
  const areSeveral = data.agents.filter((agent) => !agent.is_further_key).length > 1;
  data.agents.forEach((agent, i) => {
    if (agent.is_further_key) return;
    addLane(areSeveral ? `Value of ${agent.label}` : "Value", data.steps.map((step) => step.agents[i].value), "#0065a0", false);
  });
  addLane("Reward", data.steps.map((step) => step.reward), "#b34d00", true);
  data.steps.forEach((step, t) => {
    if (step.ends) add($("timeline"), "div", "", { className: "end" }).style.left = `${100 * (t + 1) / (last + 1)}%`;
  });
  const follow = (event) => {
    const { left, width } = $("timeline").getBoundingClientRect();
    goTo(Math.floor((event.clientX - left) / width * (last + 1)));
  };
  $("timeline").addEventListener("click", follow);
  // A finger moves a little before the browser takes a vertical swipe for scrolling, so only a sideways drag counts.
  let pressed = null;
  $("timeline").addEventListener("pointerdown", (event) => (pressed = { x: event.clientX, y: event.clientY }));
  $("timeline").addEventListener("pointermove", (event) => {
    if (!event.buttons || !pressed) return;
    pressed.isDrag ||= Math.abs(event.clientX - pressed.x) > Math.max(2 * Math.abs(event.clientY - pressed.y), 8);
    if (pressed.isDrag) follow(event);
  });
}
