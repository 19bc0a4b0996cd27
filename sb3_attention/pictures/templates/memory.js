// The earlier steps that the first agent's decision drew on, as marks on the timeline and as buttons.
const ageName = (age) => (age === 0 ? "this step" : `${age} ${age === 1 ? "step" : "steps"} ago`);

function drawMemory(now, goTo) {
  const recalled = data.steps[now].agents[0].memory ?? [];
  $("memory").hidden = !recalled.length;
  for (const old of document.querySelectorAll(".recalled, #memory button")) old.remove();
  for (const [age, weight] of recalled) {
    const words = `${ageName(age)}: ${fixed(weight)}`;
    const mark = add($("timeline"), "button", "", { className: "recalled", title: words, ariaLabel: words });
    Object.assign(mark.style, { left: placeOf(now - age), height: `${20 + 80 * weight}%` });
    for (const target of [mark, add($("memory"), "button", words)]) {
      target.addEventListener("click", (event) => {
        // A mark is wider than a step of a long timeline.
        event.stopPropagation();
        goTo(now - age);
      });
    }
  }
}
