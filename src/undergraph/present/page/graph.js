"use strict";

/** Adds a marker to the current path. */
function traceMarker(context, shape, x, y, radius) {
  if (shape === "circle") {
    context.moveTo(x + radius, y);
    context.arc(x, y, radius, 0, 2 * Math.PI);
    return;
  }
  const [corners, turn] = { square: [4, 0.25], triangle: [3, -0.5], diamond: [4, 0] }[shape];
  for (let corner = 0; corner <= corners; corner++) {
    const angle = Math.PI * (turn + (2 * corner) / corners);
    context[corner ? "lineTo" : "moveTo"](x + 1.2 * radius * Math.cos(angle), y + 1.2 * radius * Math.sin(angle));
  }
}

/** The graph on a canvas, with zoom, drag and hover. */
class GraphView {
  constructor(canvas, data, { onHover, onClick }) {
    Object.assign(this, { canvas, data, onHover, onClick, context: canvas.getContext("2d") });
    this.edges = [];
    this.focus = new Set();
    this.hovered = -1;

    const neighbours = (this.neighbours = data.names.map(() => []));
    data.source.forEach((source, edge) => {
      neighbours[source].push(data.target[edge]);
      neighbours[data.target[edge]].push(source);
    });
    this.byDegree = [...neighbours.keys()].sort((a, b) => neighbours[b].length - neighbours[a].length);
    const sizes = data.figures.weight.map(Math.abs).sort((a, b) => a - b);
    this.fullWeight = sizes[Math.floor(0.98 * (sizes.length - 1))] || 1;
    this.extent = [Math.max(...data.x), Math.max(...data.y)];

    this.resize();
    new ResizeObserver(() => {
      if (canvas.clientWidth !== this.width || canvas.clientHeight !== this.height) this.resize();
    }).observe(canvas);
    this.listen();
  }

  resize() {
    [this.width, this.height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    const [across, upward] = this.extent.map((side) => Math.max(side, 0.01));
    this.wholeScale = Math.min((this.width - 90) / across, (this.height - 44) / upward);
    this.reset();
  }

  reset() {
    this.lookAt(this.extent[0] / 2, this.extent[1] / 2, 1);
  }

  lookAt(x, y, zoom) {
    Object.assign(this, { centreX: x, centreY: y, zoom });
    this.redraw();
  }

  /** Comes close enough to a node to read names, but keeps its neighbours in view. */
  approach(node) {
    const near = [node, ...this.neighbours[node]];
    const [[left, right], [bottom, top]] = [this.data.x, this.data.y].map((axis) =>
      [Math.min, Math.max].map((extreme) => extreme(...near.map((other) => axis[other]))));
    const fitting = (0.8 * Math.min(this.width / (right - left), this.height / (top - bottom))) / this.wholeScale;
    const zoom = Math.min(fitting, Math.sqrt(this.data.names.length / 150));
    if (zoom > 1) this.lookAt((left + right) / 2, (bottom + top) / 2, zoom);
    else this.reset();
  }

  zoomBy(factor, left = this.width / 2, top = this.height / 2) {
    const zoom = Math.min(Math.max(this.zoom * factor, 0.5), 500);
    const shift = (1 / this.zoom - 1 / zoom) / this.wholeScale;
    this.lookAt(this.centreX + (left - this.width / 2) * shift, this.centreY - (top - this.height / 2) * shift, zoom);
  }

  /** Draws only these edges, and dims all that is not next to a node in focus. */
  show(edges, focus) {
    Object.assign(this, { edges, focus });
    this.redraw();
  }

  left(node) {
    return this.width / 2 + (this.data.x[node] - this.centreX) * this.zoom * this.wholeScale;
  }

  top(node) {
    return this.height / 2 - (this.data.y[node] - this.centreY) * this.zoom * this.wholeScale;
  }

  get radius() {
    return Math.min(Math.max((50 * this.zoom ** 0.7) / Math.sqrt(this.data.names.length), 1.2), 7);
  }

  nodeAt(left, top) {
    let [found, least] = [-1, this.radius + 5];
    for (const node of this.byDegree) {
      const distance = Math.hypot(this.left(node) - left, this.top(node) - top);
      if (distance < least) [found, least] = [node, distance];
    }
    return found;
  }

  listen() {
    const { canvas } = this;
    let drag = null;
    const hover = (node, event) => {
      if (node !== this.hovered) this.redraw();
      this.hovered = node;
      canvas.style.cursor = node < 0 ? "" : "pointer";
      this.onHover(node, event.offsetX, event.offsetY);
    };
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.002)), event.offsetX, event.offsetY);
      hover(-1, event);
    }, { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      drag = { left: event.clientX, top: event.clientY, x: this.centreX, y: this.centreY, moved: false };
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!drag) return hover(this.nodeAt(event.offsetX, event.offsetY), event);
      const [right, down] = [event.clientX - drag.left, event.clientY - drag.top];
      drag.moved ||= Math.hypot(right, down) > 3;
      const scale = this.zoom * this.wholeScale;
      if (drag.moved) this.lookAt(drag.x - right / scale, drag.y + down / scale, this.zoom);
    });
    canvas.addEventListener("pointerup", (event) => {
      if (drag && !drag.moved) this.onClick(this.nodeAt(event.offsetX, event.offsetY));
      drag = null;
    });
    canvas.addEventListener("pointercancel", () => (drag = null));
    canvas.addEventListener("pointerleave", (event) => hover(-1, event));
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { context, data } = this;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, this.width, this.height);
    const focus = this.hovered < 0 ? this.focus : new Set([...this.focus, this.hovered]);
    const inView = this.byDegree.filter((node) => {
      const [left, top] = [this.left(node), this.top(node)];
      return left > -8 && left < this.width + 8 && top > -8 && top < this.height + 8;
    });
    const opacity = Math.min(data.opacity * Math.sqrt(this.zoom), 0.85);
    this.drawEdges(this.edges, focus.size ? opacity / 4 : opacity, this.radius);
    this.drawNodes(inView, focus.size ? 0.22 : 1, this.radius);
    if (focus.size) {
      const near = this.edges.filter((edge) => focus.has(data.source[edge]) || focus.has(data.target[edge]));
      const lit = new Set([...focus, ...near.flatMap((edge) => [data.source[edge], data.target[edge]])]);
      const radius = lit.size > 300 ? this.radius : Math.max(this.radius, 3.5);
      this.drawEdges(near, 1, radius);
      this.drawNodes([...lit], 1, radius);
      this.drawLabels([...lit].slice(0, 200), radius, focus);
    } else if (inView.length <= 200) {
      this.drawLabels(inView, this.radius, focus);
    }
    this.canvas.dataset.drawn = this.edges.length;
  }

  drawEdges(edges, opacity, radius) {
    const { context, data } = this;
    for (const edge of edges) {
      const [x0, y0] = [this.left(data.source[edge]), this.top(data.source[edge])];
      const [x1, y1] = [this.left(data.target[edge]), this.top(data.target[edge])];
      if (Math.max(x0, x1) < 0 || Math.min(x0, x1) > this.width) continue;
      if (Math.max(y0, y1) < 0 || Math.min(y0, y1) > this.height) continue;
      const weight = data.figures.weight[edge];
      const probability = data.figures.probability?.[edge] ?? 1;
      context.strokeStyle = context.fillStyle = weight < 0 ? data.colours.negative : data.colours.positive;
      context.globalAlpha = opacity * (0.2 + 0.8 * probability ** 2);
      context.lineWidth = Math.max(radius, 2) * (0.12 + 0.4 * Math.min(Math.abs(weight) / this.fullWeight, 1));
      context.setLineDash(weight < 0 && radius > 2 ? [radius, 0.6 * radius] : []);
      context.beginPath();
      context.moveTo(x0, y0);
      context.lineTo(x1, y1);
      context.stroke();
      if (data.directed) this.drawArrow(x0 + 0.7 * (x1 - x0), y0 + 0.7 * (y1 - y0), Math.atan2(y1 - y0, x1 - x0), radius);
    }
    context.setLineDash([]);
  }

  drawArrow(x, y, angle, size) {
    this.context.beginPath();
    for (const turn of [0, 2.4, -2.4]) {
      this.context.lineTo(x + 1.2 * size * Math.cos(angle + turn), y + 1.2 * size * Math.sin(angle + turn));
    }
    this.context.fill();
  }

  drawNodes(nodes, opacity, radius) {
    const { context, data } = this;
    context.globalAlpha = opacity;
    context.lineWidth = radius / 6;
    for (const node of nodes) {
      const { label, colour, shape } = data.legend[data.group[node]];
      context.fillStyle = colour;
      context.strokeStyle = label ? data.colours.ink : "white";
      context.beginPath();
      traceMarker(context, shape, this.left(node), this.top(node), radius);
      context.fill();
      if (radius > 2) context.stroke();
    }
  }

  /** Steps right and down from a node, starting with the one that is furthest from its edges. */
  sidesByRoom(node) {
    const angles = this.neighbours[node].map((other) =>
      Math.atan2(this.top(other) - this.top(node), this.left(other) - this.left(node)));
    const crowding = ([right, down]) =>
      Math.max(0.6, ...angles.map((angle) => right * Math.cos(angle) + down * Math.sin(angle)));
    return [[1, 0], [-1, 0], [0, -1], [0, 1]].sort((a, b) => crowding(a) - crowding(b));
  }

  /** Each label takes the first free side of its node, or is left out. */
  drawLabels(nodes, radius, focus) {
    const { context, data } = this;
    Object.assign(context, { globalAlpha: 1, lineWidth: 3, lineJoin: "round", textBaseline: "middle" });
    Object.assign(context, { strokeStyle: "white", fillStyle: data.colours.ink });
    const size = nodes.length > 40 ? 11 : 13;
    const markers = nodes.map((node) => [this.left(node), this.top(node), radius, radius - 2]);
    const labels = [];
    const covers = (boxes, [x, y, across, up]) =>
      boxes.some((box) => Math.abs(box[0] - x) < box[2] + across && Math.abs(box[1] - y) < box[3] + up);
    for (const node of nodes) {
      const letters = [...data.names[node]];
      const text = letters.length > 26 ? `${letters.slice(0, 16).join("")}…${letters.slice(-8).join("")}` : data.names[node];
      context.font = `${focus.has(node) ? "bold " : ""}${size}px system-ui, sans-serif`;
      const [across, up] = [context.measureText(text).width / 2, size / 2];
      const free = this.sidesByRoom(node)
        .map(([right, down]) => [
          this.left(node) + right * (radius + 3 + across), this.top(node) + down * (radius + 3 + up), across, up,
        ])
        .filter((box) => box[0] > across && box[0] < this.width - across && !covers(labels, box));
      const box = free.find((candidate) => !covers(markers, candidate)) ?? free[0];
      if (!box) continue;
      labels.push(box);
      context.strokeText(text, box[0] - across, box[1]);
      context.fillText(text, box[0] - across, box[1]);
    }
  }
}
