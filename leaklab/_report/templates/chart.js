"use strict";
// Draws a t-curve. Samples are stems and are never joined, so nothing is shown that is not data.
const MARGIN = { left: 52, right: 14, top: 20, bottom: 38 };
const COLOUR = { curve: "#0072b2", band: "#b5d6ea", marked: "#e69f00", threshold: "#d55e00", rule: "#dde2e9", soft: "#5a6575", ink: "#1c2430" };
const spelled = number => (number || 0).toLocaleString("en");

function ticks(low, high, most) {
  const rough = (high - low) / most, power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(1, power * [1, 2, 5, 10].find(factor => factor * power >= rough));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

// The index of the first point at or after `sample`.
function firstFrom(points, sample) {
  let [low, high] = [0, points.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (points[middle].at < sample) low = middle + 1;
    else high = middle;
  }
  return low;
}

// A curve between two samples, on a canvas of some size.
class View {
  constructor(canvas, curve, from, to) {
    Object.assign(this, { canvas, curve, from, to });
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    [this.left, this.right] = [MARGIN.left, this.width - MARGIN.right];
    [this.top, this.bottom] = [MARGIN.top, this.height - MARGIN.bottom];
    this.perSample = (this.right - this.left) / (to - from + 1);
    // A stretch that is partly in view still bounds what is there.
    const { stretch, points } = curve, start = sample => Math.floor(sample / stretch) * stretch;
    this.bounding = points.slice(firstFrom(points, start(from)), firstFrom(points, start(to) + stretch));
    this.points = this.bounding.filter(point => this.holds(point));
    const larger = (most, { t }) => (Number.isFinite(t) ? Math.max(most, Math.abs(t)) : most);
    this.edge = 1.1 * this.bounding.reduce(larger, curve.threshold);
  }

  holds(point) { return this.from <= point.at && point.at <= this.to; }
  x(sample) { return this.left + (sample - this.from + 0.5) * this.perSample; }
  sampleAt(x) { return this.from - 0.5 + (x - this.left) / this.perSample; }
  y(t) {
    const share = Math.max(-1, Math.min(1, t / this.edge));
    return (this.top + this.bottom - share * (this.bottom - this.top)) / 2;
  }

  // The lowest and highest point of each group.
  static extremes(points, groupOf) {
    const groups = new Map();
    for (const point of points) {
      const group = groupOf(point), ends = groups.get(group);
      if (!ends) groups.set(group, [point, point]);
      else if (point.t < ends[0].t) ends[0] = point;
      else if (point.t > ends[1].t) ends[1] = point;
    }
    return groups;
  }

  // The points that can be seen: those at the ends of each column of pixels.
  tips(points = this.points) {
    return [...new Set([...View.extremes(points, point => Math.round(this.x(point.at))).values()].flat())];
  }

  draw({ chosen, marked, selection }) {
    [this.canvas.width, this.canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    const pen = (this.pen = this.canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.drawAxes();
    if (this.curve.stretch > 1) this.drawBands();
    this.drawStems(this.points, COLOUR.curve);
    this.drawStems(this.points.filter(point => marked.has(point.place[0])), COLOUR.marked);
    for (const sign of [1, -1]) this.drawLevel(sign * this.curve.threshold, COLOUR.threshold, [5, 4]);
    if (chosen && this.holds(chosen)) {
      Object.assign(pen, { strokeStyle: COLOUR.ink, lineWidth: 2 });
      pen.setLineDash([]);
      pen.beginPath();
      pen.arc(this.x(chosen.at), this.y(chosen.t), 5, 0, 2 * Math.PI);
      pen.stroke();
    }
    pen.fillStyle = `${COLOUR.curve}22`;
    if (selection) pen.fillRect(selection[0], this.top, selection[1] - selection[0], this.bottom - this.top);
  }

  drawLevel(t, colour, dashes = []) {
    const { pen } = this;
    pen.beginPath();
    pen.setLineDash(dashes);
    pen.moveTo(this.left, this.y(t));
    pen.lineTo(this.right, this.y(t));
    pen.strokeStyle = colour;
    pen.stroke();
  }

  drawAxes() {
    const { pen } = this;
    Object.assign(pen, { font: "12px sans-serif", fillStyle: COLOUR.soft, textAlign: "right" });
    for (const t of ticks(-this.edge, this.edge, 6)) {
      this.drawLevel(t, COLOUR.rule);
      pen.fillText(spelled(t), this.left - 6, this.y(t) + 4);
    }
    pen.fillText(`dashed: threshold ${this.curve.threshold.toFixed(2)}`, this.right, 12);
    pen.textAlign = "center";
    for (const at of ticks(this.from, this.to, Math.max(this.width / 130, 3))) {
      const half = pen.measureText(spelled(at)).width / 2;
      pen.fillRect(this.x(at) - 0.5, this.bottom, 1, 4);
      pen.fillText(spelled(at), Math.min(this.x(at), this.width - half), this.bottom + 17);
    }
    const { stretch } = this.curve, isBanded = stretch > 1 && stretch * this.perSample > 2;
    const title = isBanded ? `sample (shaded: the range of t in each ${spelled(stretch)})` : "sample";
    pen.fillStyle = COLOUR.ink;
    pen.fillText(title, (this.left + this.right) / 2, this.height - 4);
    pen.textAlign = "left";
    pen.fillText("Welch's t", 0, 12);
  }

  drawBands() {
    const { stretch } = this.curve;
    this.pen.fillStyle = COLOUR.band;
    if (stretch * this.perSample < 1) return;
    for (const [index, [low, high]] of View.extremes(this.bounding, point => Math.floor(point.at / stretch))) {
      const left = Math.max(this.x(index * stretch - 0.5), this.left);
      const right = Math.min(this.x((index + 1) * stretch - 0.5), this.right);
      this.pen.fillRect(left, this.y(high.t) - 1, right - left, this.y(low.t) - this.y(high.t) + 2);
    }
  }

  drawStems(points, colour) {
    const { pen } = this, zero = this.y(0);
    pen.fillStyle = colour;
    for (const { at, t } of this.tips(points)) {
      const [x, y] = [Math.round(this.x(at)), this.y(t)];
      pen.fillRect(x - 0.5, Math.min(y, zero) - 0.5, 1.25, Math.abs(y - zero) + 1);
      pen.beginPath();
      if (!Number.isFinite(t)) [[-4, 0], [4, 0], [0, -6 * Math.sign(t)]].forEach(([dx, dy]) => pen.lineTo(x + dx, y + dy));
      else if (this.perSample > 4) pen.arc(x, y, 2.2, 0, 2 * Math.PI);
      pen.fill();
    }
  }
}
