// The address holds the step and the map, so that a reload or a link shows the same.
function writeAddress(step, panels) {
  const state = new URLSearchParams({ step, explain: $("explain").value });
  for (const panel of panels) state.append("map", panel.part("method").value);
  for (const panel of panels.some((each) => each.block) ? panels : []) state.append("position", panel.point.map((share) => share.toFixed(3)).join("-"));
  if ($("difference").checked !== data.agents[0].difference) state.set("difference", $("difference").checked);
  // A sandboxed frame has no address, and Safari limits how often it may change.
  try { history.replaceState(null, "", `#${state}`); } catch { /* The page works without. */ }
}

// Sets the controls, and gives the step. Whatever the page does not have is ignored.
function readAddress(panels) {
  const state = new URLSearchParams(location.hash.slice(1));
  const choose = (select, value) => [...select.options].some((option) => option.value === value) && (select.value = value);
  choose($("explain"), state.get("explain"));
  panels.forEach((panel, i) => {
    if (choose(panel.part("method"), state.getAll("map")[i]) && !panel.block) panel.method = panel.part("method").value;
    const point = state.getAll("position")[i]?.split("-").map(Number) ?? [];
    if (point.length === 2 && point.every((share) => share >= 0 && share < 1)) panel.point = point;
  });
  $("difference").checked = state.has("difference") ? state.get("difference") === "true" : data.agents[0].difference;
  return Number(state.get("step")) || 0;
}
