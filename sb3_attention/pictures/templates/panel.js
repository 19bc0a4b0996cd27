// One agent's part of the page.
const FROM = "from ";

class Panel {
  constructor(agent, index) {
    $("agents").append($("panel").content.cloneNode(true));
    const section = $("agents").lastElementChild;
    Object.assign(this, { agent, index, part: (name) => section.querySelector(`.${name}`), method: agent.method });
    section.classList.toggle("image", agent.is_image);
    section.querySelector("h2").textContent = agent.title;
    // They are the same for all of an agent's keys.
    this.part("bars").hidden = this.part("value").parentElement.hidden = agent.is_further_key;
    this.blocks = data.blocks[0][index];
    this.titles = new Map();
    for (const [key, kind] of Object.entries(agent.kinds)) {
      const method = key.split(" ")[1];
      if (!this.titles.has(method)) this.titles.set(method, data.legends[kind.name].title);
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
    const [image, view] = await Promise.all([load(onScreen ? step.screen : seen.frame), this.block ? this.positionView(now) : this.mapView(seen)]);
    return () => this.draw(step, seen, image, onScreen, view);
  }

  async positionView(now) {
    const packed = data.blocks[now][this.index][this.block];
    const shape = packed.shape.slice(1);
    const position = shape.map((side, i) => Math.floor(this.point[i] * side));
    const values = (await unpack(packed))(position[0] * shape[1] + position[1]);
    const [low, high] = extent(values).map((weight) => brief(weight * values.length));
    const kept = data.blockStride > 1 ? ` The page keeps these weights for steps 0, ${data.blockStride}, ${2 * data.blockStride} and so on, and moves among those.` : "";
    const note = `From row ${position[0]}, column ${position[1]}: ${low} to ${high} times the uniform weight.${kept} To go back, choose another map or press Escape.`;
    return { legend: data.legends.position, unit: data.legends.position.unit, maps: [values], index: 0, explained: data.steps[now].agents[this.index].best, shape, position, note };
  }

  async mapView(seen) {
    const choice = $("explain").value;
    const key = `${choice === "value" ? "value" : "action"} ${this.part("method").value}`;
    const [packed, kind] = [seen.maps[key], this.agent.kinds[key]];
    if (!this.titles.size) return { note: "A discrete observation has no map.", explained: seen.best };
    if (!packed) return { note: `This agent has no such map for ${choice === "value" ? "the value" : "actions"}. Choose another map.` };
    let maps = range(packed.shape[0]).map(await unpack(packed));
    const signed = $("difference").checked && maps.length > 1;
    if (signed) {
      // Less than this is rounding.
      const noise = extent(maps.flat()).reduce((low, high) => high - low) / packed.levels;
      const mean = maps[0].map((_, i) => maps.reduce((sum, values) => sum + values[i], 0) / maps.length);
      maps = maps.map((values) => values.map((value, i) => (Math.abs(value - mean[i]) <= noise ? 0 : value - mean[i])));
    }
    const explained = choice === "value" ? -1 : choice === "best" ? seen.best : Number(choice);
    const names = choice === "value" ? ["the value"] : kind.by_action ? data.actions : ["all actions"];
    const [legend, index] = [data.legends[kind.name], maps.length > 1 ? explained : 0];
    const isOneMap = this.agent.is_image || (this.agent.columns.length && !kind.by_row);
    const note = (isOneMap ? `This map is for ${names[index]}.` : "") + (this.agent.is_grid ? " It lies on the agent's own grid, which may be turned from the screen." : "") + (this.hasBlocks ? " Click a position to see its self-attention." : "");
    const unit = signed ? data.difference.replace("{}", legend.unit) : legend.unit;
    return { legend, unit, kind, maps, names, index, explained, signed, shape: packed.shape.slice(1), note };
  }

  draw(step, seen, image, onScreen, view) {
    const { agent, part } = this;
    part("screen").hidden = !step.screen || agent.fits_screen || agent.is_further_key || (this.index > 0 && !agent.is_image);
    if (!part("screen").hidden) part("screen").src = step.screen;
    part("picture").hidden = !image;
    if (image) drawFrame(part("picture"), image, onScreen && $("cmap").value === "red");
    part("position").hidden = !view.position;
    part("scale").hidden = !view.maps;
    part("scroller").hidden = Boolean(image) || !view.maps;
    const scale = view.maps && (image ? this.drawOnFrame(view) : this.drawTable(seen, view));
    if (scale) drawScale(part("scale"), view.unit, scale);
    // The value's attention may be of another kind than the actions'.
    if (view.kind) part("method").selectedOptions[0].text = view.legend.title;
    part("sentence").textContent = view.legend?.sentence ?? "";
    part("note").textContent = view.note + (scale?.isFlat ? " It is the same everywhere." : "");
    drawBars(part("bars"), agent, seen, view.explained);
    part("value").textContent = brief(seen.value, 4);
  }

  drawOnFrame({ maps, index, shape, signed, kind, position }) {
    const [canvas, values] = [this.part("picture"), maps[index]];
    const scale = scaleOf(values, Boolean(signed), false);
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

  drawTable(seen, view) {
    const count = this.agent.columns.length;
    let table = { title: view.names.length > 1 ? `${view.legend.title}, for each action` : view.legend.title, ...view };
    if (count && !view.kind.by_row) {
      const maps = range(count).map((column) => view.maps[view.index].filter((_, i) => i % count === column));
      table = { title: `${view.legend.title}, for each number`, names: this.agent.columns, maps };
    }
    const scale = scaleOf(table.maps.flat(), view.signed, true);
    drawMatrix(this.part("matrix"), this.agent, seen, table, scale);
    return scale;
  }
}
