// Lets a reader zoom a t-curve, and go from a peak to its source line.
const CLICK_PIXELS = 6;
const FEWEST_SAMPLES = 16;
const INFINITE = 2 ** 31 - 1;
const size = point => Math.abs(point.t);
const strongest = points => points.reduce((best, point) => (size(point) > size(best) ? point : best), points[0]);
const pointOf = (at, tenths, place) => ({ at, t: Math.abs(tenths) === INFINITE ? tenths * Infinity : tenths / 10, place });

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), character => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function unpackPoints(text) {
  const { steps, tenths, place, places } = await unpack(text);
  let at = 0;
  return steps.map((step, index) => pointOf((at += step), tenths[index], places[place[index]]));
}

class Explorer {
  // `number` tells it from the page's other explorers.
  constructor(figure, number) {
    Object.assign(this, { figure, memory: `curve${number}`, marked: new Set(), onPeak: () => {} });
    [this.menu, this.canvas, this.detail] = ["select", "canvas", "pre"].map(tag => figure.querySelector(tag));
    this.curves = JSON.parse(figure.dataset.curves);
    // The browser is told not to restore the menu, as it would do so without a word.
    this.menu.selectedIndex = history.state?.[this.memory] ?? 0;
    this.menu.onchange = () => {
      history.replaceState({ ...history.state, [this.memory]: this.menu.selectedIndex }, "");
      this.open();
    };
    addEventListener("pageshow", () => (this.menu.selectedIndex = this.index));
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    this.listenToKeys();
    this.listenToPointer();
    this.open();
  }

  async open() {
    const index = (this.index = this.menu.selectedIndex), header = this.curves[index];
    this.figure.ariaBusy = "true";
    this.curve = { ...header, points: [] };
    this.show(0, header.samples);
    this.choose(pointOf(...header.peak));
    const points = await (header.unpacked ??= unpackPoints(header.points));
    if (index !== this.index) return;
    this.curve.points = points;
    this.figure.ariaBusy = "false";
    this.draw();
  }

  draw() {
    this.view = new View(this.canvas, this.curve, this.from, this.to);
    // Until its points are there, an empty chart would look clean.
    if (this.curve.points.length) this.view.draw(this);
    else this.canvas.width = 0;
    this.canvas.ariaLabel = `t from sample ${this.from} to ${this.to}`;
  }

  show(low, high) {
    const last = this.curve.samples - 1;
    const span = Math.min(Math.max(Math.round(high - low), FEWEST_SAMPLES), last);
    this.from = Math.min(Math.max(Math.round((low + high - span) / 2), 0), last - span);
    this.to = this.from + span;
    this.draw();
  }

  centreOn(sample, factor = 1) {
    const half = (this.to - this.from) * factor / 2;
    this.show(sample - half, sample + half);
  }

  zoom(factor) { this.centreOn(this.view.holds(this.chosen) ? this.chosen.at : (this.from + this.to) / 2, factor); }
  pan(share) { this.centreOn((this.from + this.to) / 2 + share * (this.to - this.from)); }

  choose(point) {
    const [, where, ...code] = point.place, { threshold } = this.curve;
    const t = Number.isFinite(point.t) ? point.t.toFixed(1) : `${point.t < 0 ? "-" : ""}infinite`;
    const said = size(point) > threshold ? where : `below the threshold, so no sign of a leak (${where})`;
    this.detail.textContent = [`Sample ${spelled(point.at)}, t = ${t}: ${said}`, ...code.filter(Boolean)].join("\n");
    this.chosen = point;
    if (this.view.holds(point)) this.draw();
    else this.centreOn(point.at);
  }

  // As the reader's own choice.
  pick(point) {
    if (!point) return;
    this.choose(point);
    this.onPeak(size(point) > this.curve.threshold ? point.place[0] : null);
  }

  // The tip under the pointer, or else the highest nearby on that side of the axis.
  pickAt(x, y) {
    const { view } = this, reach = Math.max(CLICK_PIXELS, view.perSample / 2);
    const near = view.tips().filter(point => Math.abs(view.x(point.at) - x) <= reach);
    const under = near.filter(point => Math.abs(view.y(point.t) - y) <= CLICK_PIXELS);
    const peaks = near.filter(point => size(point) > this.curve.threshold);
    const onThatSide = peaks.filter(point => point.t > 0 === y < view.y(0));
    const bounds = view.bounding.filter(point => Math.abs(point.at - view.sampleAt(x)) < this.curve.stretch);
    const isOnAxis = Math.abs(y - view.y(0)) <= CLICK_PIXELS;
    const choices = [isOnAxis ? peaks : under, onThatSide, peaks, near, bounds];
    this.pick(strongest(choices.find(points => points.length) ?? []));
  }

  // To the next peak that can be told from this one at the present zoom.
  step(direction) {
    const { points, threshold } = this.curve, reach = Math.max(CLICK_PIXELS / this.view.perSample, 1);
    const start = this.view.holds(this.chosen) ? this.chosen.at + direction * reach : direction > 0 ? this.from : this.to;
    let best;
    for (let i = direction > 0 ? firstFrom(points, start) : firstFrom(points, Math.floor(start) + 1) - 1; points[i]; i += direction) {
      if (best && Math.abs(points[i].at - best.at) >= reach) break;
      if (size(points[i]) > (best ? size(best) : threshold)) best = points[i];
    }
    this.pick(best);
  }

  listenToKeys() {
    const actions = {
      in: () => this.zoom(1 / 4),
      out: () => this.zoom(4),
      all: () => this.show(0, this.curve.samples),
      peak: () => this.pick(strongest(this.view.points.length ? this.view.points : this.view.bounding)),
      previous: () => this.step(-1),
      next: () => this.step(1),
    };
    const keys = {
      ArrowLeft: () => this.pan(-1 / 4),
      ArrowRight: () => this.pan(1 / 4),
      "+": actions.in, "=": actions.in, "-": actions.out, Home: actions.all, Enter: actions.peak,
      n: actions.next, p: actions.previous,
    };
    this.figure.querySelectorAll("button").forEach(button => (button.onclick = actions[button.name]));
    this.canvas.onkeydown = event => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    };
  }

  listenToPointer() {
    const { canvas } = this;
    const select = selection => {
      this.selection = selection;
      this.view.draw(this);
    };
    canvas.onpointerdown = event => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      select([event.offsetX, event.offsetX]);
    };
    canvas.onpointermove = event => this.selection && select([this.selection[0], event.offsetX]);
    // As when a touch turns out to be a scroll.
    canvas.onpointercancel = () => select(null);
    canvas.onpointerup = event => {
      if (!this.selection) return;
      const inside = x => Math.min(Math.max(x, this.view.left), this.view.right);
      const [left, right] = this.selection.map(inside).sort((a, b) => a - b);
      select(null);
      if (right - left > CLICK_PIXELS) this.show(this.view.sampleAt(left), this.view.sampleAt(right));
      else this.pickAt(event.offsetX, event.offsetY);
    };
  }
}

const explorers = new Map([...document.querySelectorAll(".explorer")].map((figure, number) => [figure, new Explorer(figure, number)]));
