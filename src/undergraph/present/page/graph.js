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

/** The graph on a canvas. It knows where it looks and what it shows; gestures.js moves it. */
class GraphView {
  constructor(canvas, data) {
    Object.assign(this, { canvas, data, focus: new Set(), hovered: -1 });
    this.extent = [Math.max(...data.x), Math.max(...data.y)];
    this.resize();
    this.reset();
    new ResizeObserver(() => this.resize()).observe(canvas);
  }

  /** The centre and the zoom are kept. */
  resize() {
    [this.width, this.height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const [across, upward] = this.extent.map((side) => Math.max(side, 0.01));
    this.wholeScale = Math.min((this.width - Math.min(90, this.width / 8)) / across, (this.height - 44) / upward);
    this.redraw();
  }

  /** Chooses one of the sets of edges that share the layout. */
  use(links) {
    const neighbours = this.data.names.map(() => []);
    links.source.forEach((source, edge) => {
      neighbours[source].push(links.target[edge]);
      neighbours[links.target[edge]].push(source);
    });
    const byDegree = [...neighbours.keys()].sort((a, b) => neighbours[b].length - neighbours[a].length);
    const numbered = links.figures.lag?.some((lag) => lag > 1);
    Object.assign(this, { links, neighbours, byDegree, numbered, edges: [] });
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

  panBy(right, down) {
    const scale = this.zoom * this.wholeScale;
    this.lookAt(this.centreX - right / scale, this.centreY + down / scale, this.zoom);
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
    const room = Math.min(this.width, this.height) / Math.sqrt(this.data.names.length);
    return Math.min(Math.max(0.1 * room * this.zoom ** 0.7, 1.2), 7);
  }

  nodeAt(left, top, reach) {
    let [found, least] = [-1, this.radius + reach];
    for (const node of this.byDegree) {
      const distance = Math.hypot(this.left(node) - left, this.top(node) - top);
      if (distance < least) [found, least] = [node, distance];
    }
    return found;
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw(this.canvas, devicePixelRatio);
      this.canvas.dataset.drawn = this.edges.length;
    });
  }

  /** Paints on any canvas, with `sharpness` of its pixels to one of the page's. */
  draw(canvas, sharpness) {
    const { links } = this;
    Object.assign(canvas, { width: this.width * sharpness, height: this.height * sharpness });
    this.context = canvas.getContext("2d");
    this.context.scale(sharpness, sharpness);
    const focus = this.hovered < 0 ? this.focus : new Set([...this.focus, this.hovered]);
    const inView = this.byDegree.filter((node) => {
      const [left, top] = [this.left(node), this.top(node)];
      return left > -8 && left < this.width + 8 && top > -8 && top < this.height + 8;
    });
    const opacity = Math.min(links.opacity * Math.sqrt(this.zoom), 0.85);
    this.drawBands(links.differing);
    this.drawEdges(this.edges, focus.size ? opacity / 4 : opacity, this.radius);
    this.drawNodes(inView, focus.size ? 0.22 : 1, this.radius);
    if (focus.size) {
      const near = this.edges.filter((edge) => focus.has(links.source[edge]) || focus.has(links.target[edge]));
      const lit = new Set([...focus, ...near.flatMap((edge) => [links.source[edge], links.target[edge]])]);
      const radius = lit.size > 300 ? this.radius : Math.max(this.radius, 3.5);
      this.drawEdges(near, 1, radius);
      this.drawNodes([...lit], 1, radius);
      this.drawLabels([...lit].slice(0, 200), radius, focus);
    } else if (inView.length <= 200) {
      this.drawLabels(inView, this.radius, focus);
    }
  }

  /** A band lies under each pair that differs, whether or not it is an edge here. */
  drawBands(pairs) {
    const { context } = this;
    Object.assign(context, { strokeStyle: this.data.colours.differing, lineWidth: Math.max(1.4 * this.radius, 4) });
    context.beginPath();
    for (const [source, target] of pairs) {
      context.moveTo(this.left(source), this.top(source));
      context.lineTo(this.left(target), this.top(target));
    }
    context.stroke();
  }

  drawEdges(edges, opacity, radius) {
    const { context, links } = this;
    for (const edge of edges) {
      const [x0, y0] = [this.left(links.source[edge]), this.top(links.source[edge])];
      const [x1, y1] = [this.left(links.target[edge]), this.top(links.target[edge])];
      if (Math.max(x0, x1) < 0 || Math.min(x0, x1) > this.width) continue;
      if (Math.max(y0, y1) < 0 || Math.min(y0, y1) > this.height) continue;
      const [asideX, asideY] = [links.bend[edge] * (y0 - y1), links.bend[edge] * (x1 - x0)];
      const at = (t) => [x0 + t * (x1 - x0 + 2 * (1 - t) * asideX), y0 + t * (y1 - y0 + 2 * (1 - t) * asideY)];
      const { colour, dashes } = links.strokes[links.stroke[edge]];
      context.strokeStyle = context.fillStyle = colour;
      context.globalAlpha = opacity * (0.2 + 0.8 * (links.figures.probability?.[edge] ?? 1) ** 2);
      context.lineWidth = Math.max(radius, 2) * (0.07 + 0.45 * Math.min(links.strength[edge] / this.data.fullWeight, 1));
      context.setLineDash(radius > 2 ? dashes.map((length) => 0.4 * radius * length) : []);
      context.beginPath();
      context.moveTo(x0, y0);
      if (links.bend[edge]) context.quadraticCurveTo((x0 + x1) / 2 + asideX, (y0 + y1) / 2 + asideY, x1, y1);
      else context.lineTo(x1, y1);
      context.stroke();
      context.setLineDash([]);
      if (!links.arrow[edge]) continue;
      const [[x, y], [nextX, nextY]] = [at(0.7), at(0.71)];
      this.drawArrow(x, y, Math.atan2(nextY - y, nextX - x), radius);
      if (this.numbered && edges.length <= 150) this.drawLag(links.figures.lag[edge], ...at(0.4));
    }
  }

  drawLag(lag, x, y) {
    const { context } = this;
    Object.assign(context, { font: "11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    Object.assign(context, { strokeStyle: "white", fillStyle: this.data.colours.ink, lineWidth: 5, lineJoin: "round" });
    context.strokeText(lag, x, y);
    context.fillText(lag, x, y);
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
      const { label, colour, shape } = data.legend[data.style[node]];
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
    Object.assign(context, { strokeStyle: "white", fillStyle: data.colours.ink, textAlign: "left" });
    const size = nodes.length > 40 ? 11 : 13;
    const markers = nodes.map((node) => [this.left(node), this.top(node), radius, radius - 2]);
    const labels = [];
    const covers = (boxes, [x, y, across, up]) =>
      boxes.some((box) => Math.abs(box[0] - x) < box[2] + across && Math.abs(box[1] - y) < box[3] + up);
    for (const node of nodes) {
      const text = data.labels[node];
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
