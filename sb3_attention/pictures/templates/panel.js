// One agent's part of the page.
const FROM = "from ";
const titleOf = (kind) => data.legends[kind.name].title + (kind.head === null ? "" : `, head ${kind.head}`);

class Panel {
  constructor(agent, index) {
    $("agents").append($("panel").content.cloneNode(true));
    const section = $("agents").lastElementChild;
    Object.assign(this, { agent, index, part: (name) => section.querySelector(`.${name}`), method: agent.method });
    section.classList.toggle("image", agent.is_image);
    section.classList.toggle("scene", agent.has_scene);
    section.hidden = agent.is_further_key && !Object.keys(agent.kinds).length;
    section.querySelector("h2").textContent = agent.title;
    // They are the same for all of an agent's keys.
    this.part("bars").hidden = this.part("value").parentElement.hidden = agent.is_further_key;
    this.blocks = data.blocks[0][index];
    this.titles = new Map();
    for (const [key, kind] of Object.entries(agent.kinds)) {
      const method = key.split(" ")[1];
      if (!this.titles.has(method)) this.titles.set(method, titleOf(kind));
    }
    this.titles.forEach((title, method) => this.part("method").add(new Option(title, method)));
    for (const name of Object.keys(this.blocks)) {
      this.part("method").add(new Option(`${data.legends.position.title}${Object.keys(this.blocks).length > 1 ? ` (${name})` : ""}`, FROM + name));
    }
    this.part("method").value = agent.method;
    this.part("method").parentElement.hidden = !this.titles.size;
    this.part("picture").classList.toggle("clickable", this.hasBlocks);
    this.point = [0.5, 0.5];
  }

  get hasBlocks() { return Object.keys(this.blocks).length > 0; }

  // The self-attention whose position is shown, if one is.
  get block() { return this.part("method").value.startsWith(FROM) ? this.part("method").value.slice(FROM.length) : null; }

  showPosition(point) {
    this.point = point;
    if (!this.block) this.part("method").value = FROM + Object.keys(this.blocks)[0];
  }

  showTypedPosition() {
    const sides = this.blocks[this.block].shape.slice(1);
    this.point = ["row", "column"].map((name, i) => clamp((Number(this.part(name).value) + 0.5) / sides[i], 0, 0.999));
  }

  // What to draw at a step. Decoding takes a moment, so it comes before any change to the page.
  async prepare(now) {
    const [step, seen] = [data.steps[now], data.steps[now].agents[this.index]];
    const onScreen = this.agent.fits_screen && $("colour").checked;
    const { has_scene, fits_screen, is_further_key, is_image } = this.agent;
    const hasScreen = has_scene || !(fits_screen || is_further_key || (this.index > 0 && !is_image));
    const sources = [onScreen ? step.screen : seen.frame, hasScreen && step.screen];
    const [view, image, screen] = await Promise.all([this.block ? this.positionView(now) : this.mapView(step, seen), ...sources.map(load)]);
    return () => this.draw(step, seen, view, image, screen, onScreen);
  }

  async positionView(now) {
    const packed = data.blocks[now][this.index][this.block];
    const shape = packed.shape.slice(1);
    const position = shape.map((side, i) => Math.floor(this.point[i] * side));
    const values = (await unpack(packed))(position[0] * shape[1] + position[1]);
    const [low, high] = extent(values).map((weight) => brief(weight * values.length));
    const kept = data.blockStride > 1 ? ` The page keeps these weights for steps 0, ${data.blockStride}, ${2 * data.blockStride} and so on, and moves among those.` : "";
    const note = `From row ${position[0]}, column ${position[1]}: ${low} to ${high} times the uniform weight.${kept}`;
    return { legend: data.legends.position, unit: data.legends.position.unit, maps: [values], index: 0, explained: data.steps[now].agents[this.index].best, shape, position, note };
  }

  async mapView(step, seen) {
    const choice = $("explain").value;
    const key = `${choice === "value" ? "value" : "action"} ${this.part("method").value}`;
    const [packed, kind] = [seen.maps[key], this.agent.kinds[key]];
    if (!this.titles.size) return { note: "A discrete observation has no map.", explained: seen.best };
    if (!packed) return { note: `This agent has no such map for ${choice === "value" ? "the value" : "actions"}. Choose another map.` };
    let maps = range(packed.shape[0]).map(await unpack(packed));
    const signed = $("difference").checked && maps.length > 1;
    if (signed) maps = lessMean(maps, packed.levels);
    const isSame = signed && maps.every((values) => values.every((value) => value === 0));
    const explained = { value: -1, best: seen.best, taken: step.taken }[choice] ?? Number(choice);
    const names = choice === "value" ? ["the value"] : kind.by_action ? data.actions : ["all actions"];
    const [legend, index] = [data.legends[kind.name], maps.length > 1 ? explained : 0];
    const isOneMap = this.agent.is_image || (this.agent.columns.length && !kind.by_row);
    const note = (this.agent.has_scene ? `The rings are for ${names[index]}.` : isOneMap ? `This map is for ${names[index]}.` : "") + (this.agent.is_grid ? " It lies on the agent's own grid, which may be turned from the screen." : "") + (this.hasBlocks ? " Click a position to see its self-attention." : "");
    const unit = signed ? data.difference.replace("{}", legend.unit) : legend.unit;
    return { legend, unit, kind, maps, names, index, explained, signed, isSame, shape: packed.shape.slice(1), note };
  }

  draw(step, seen, view, image, screen, onScreen) {
    const { agent, part } = this;
    part("screen").hidden = !screen;
    if (screen) drawFrame(part("screen"), screen, false);
    part("picture").hidden = !image;
    if (image) drawFrame(part("picture"), image, onScreen && $("cmap").value === "red");
    part("position").hidden = !view.position;
    part("scale").hidden = !view.maps;
    part("scroller").hidden = Boolean(image) || !view.maps;
    const scale = view.maps && (image ? this.drawOnFrame(view) : this.drawTable(seen, view, step.taken));
    if (scale) drawScale(part("scale"), view.isSame ? data.same.words : view.unit, scale);
    for (const name of ["ramp", "low", "high"]) part(name).style.visibility = view.isSame ? "hidden" : "";
    const unseen = scale && seen.points ? this.drawOnScene(screen, seen, view, scale) : "";
    // The value's attention may be of another kind than the actions'.
    if (view.kind) part("method").selectedOptions[0].text = titleOf(view.kind);
    part("sentence").textContent = view.legend?.sentence ?? "";
    part("note").textContent = view.note + unseen + (scale?.isFlat && !view.isSame ? " It is the same everywhere." : "");
    drawBars(part("bars"), agent, seen, view.explained, step.taken);
    part("value").textContent = brief(seen.value, 4);
  }

  drawOnFrame({ maps, index, shape, signed, kind, position }) {
    const [canvas, values] = [this.part("picture"), maps[index]];
    const scale = { ...scaleOf(values, Boolean(signed), false), background: backgroundOf(canvas) };
    const isSmooth = !this.agent.is_grid && ["grad-cam", "hires-cam", "blur"].includes(kind?.name);
    const size = isSmooth ? [112, 112] : shape;
    drawOverlay(canvas, isSmooth ? interpolate(values, shape, size, kind.name === "blur") : values, size, scale);
    if (position) {
      drawOutline(canvas, position, shape);
      ["row", "column"].forEach((name, i) => {
        this.part(name).max = shape[i] - 1;
        if (this.part(name) !== document.activeElement) this.part(name).value = position[i];
      });
    }
    return scale;
  }

  // The result speaks of the weight that has no mark.
  drawOnScene(screen, { points }, { maps, index, kind, signed }, scale) {
    const weights = rowWeights(maps[index], points.length);
    drawMarks(this.part("screen"), screen, points, weights, this.agent.rows, scale);
    const unseen = weights.reduce((sum, weight, row) => (points[row] ? sum : sum + weight), 0);
    return kind.by_row && !signed && unseen >= 0.005 ? ` ${fixed(unseen)} lies on objects out of view.` : "";
  }

  drawTable(seen, view, taken) {
    const [count, title] = [this.agent.columns.length, titleOf(view.kind)];
    let table = { ...view, title };
    if (count && !view.kind.by_row) {
      const maps = range(count).map((column) => view.maps[view.index].filter((_, i) => i % count === column));
      table = { title: `${title}, for each number`, names: this.agent.columns, maps };
    } else if (view.names.length > 1) {
      const shown = likeliest(this.agent, seen, data.maxActions, [view.explained, taken]);
      const [names, maps] = [view.names, view.maps].map((all) => shown.map((i) => all[i]));
      table = { title: title + (cutNote(shown.length) || ", for each action"), names, maps, classes: shown.map((i) => roles(i, view.explained, taken)) };
    }
    const scale = scaleOf(table.maps.flat(), view.signed, true);
    drawMatrix(this.part("matrix"), this.agent, seen, table, scale);
    return scale;
  }
}
