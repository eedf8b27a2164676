const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const data = JSON.parse(byId("data").textContent);
const [search, chooser, slider, tooltip] = ["search", "measure", "slider", "tooltip"].map(byId);
const touches = (edge, nodes) => nodes.has(data.source[edge]) || nodes.has(data.target[edge]);

const strength = data.figures.weight.map(Math.abs);
const { probability, frequency } = data.figures;
const measures = {
  ...(probability && { probability: [probability, Math.floor(100 * Math.min(0.5, ...probability)) / 100, 0.999] }),
  ...(frequency && { frequency: [frequency, 0, 1] }),
  strength: [strength, 0, Math.max(0, ...strength)],
};
const SLIDER_STEPS = 100;
let focus = new Set();

const table = new EdgeTable(byId("columns"), byId("rows"), byId("more"), data);
const view = new GraphView(byId("canvas"), data, {
  onHover: showTooltip,
  onClick(node) {
    search.value = node < 0 ? "" : data.names[node];
    focus = new Set(node < 0 ? [] : [node]);
    update();
  },
});

function update() {
  const [measure, lowest, highest] = measures[chooser.value];
  const cut = Math.min(lowest + ((highest - lowest) * slider.value) / SLIDER_STEPS, highest);
  const edges = [...measure.keys()].filter((edge) => (measure[edge] ?? highest) >= cut);
  byId("cut").textContent = measure === strength ? cut.toPrecision(2) : cut.toFixed(cut > 0.99 ? 3 : 2);
  byId("count").textContent = `${edges.length.toLocaleString("en")} of ${counted(measure.length, "edge")}`;
  const scope = focus.size === 1 ? `of ${data.names[[...focus][0]]}` : `of ${counted(focus.size, "matching node")}`;
  const searching = focus.size > 0 || search.value.trim() !== "";
  byId("scope").textContent = searching ? scope : "";
  view.show(edges, focus);
  table.show(searching ? edges.filter((edge) => touches(edge, focus)) : edges);
}

function showTooltip(node, left, top) {
  tooltip.hidden = node < 0;
  if (node < 0) return;
  const alone = new Set([node]);
  const edges = view.edges.filter((edge) => touches(edge, alone));
  const lines = edges.slice(0, 6).map((edge) => {
    const leaves = data.source[edge] === node;
    const other = data.names[leaves ? data.target[edge] : data.source[edge]];
    return `${data.directed ? (leaves ? "to " : "from ") : ""}${other}: ${figureText("weight", data.figures.weight[edge])}`;
  });
  const facts = [data.legend[data.group[node]].label, counted(edges.length, "edge")].filter(Boolean).join(", ");
  tooltip.textContent = [data.names[node], facts, ...lines, ...(edges.length > 6 ? ["…"] : [])].join("\n");
  tooltip.style.left = `${Math.max(0, left < view.width / 2 ? left - tooltip.offsetWidth - 16 : left + 16)}px`;
  tooltip.style.top = `${Math.min(top + 16, view.height - tooltip.offsetHeight)}px`;
}

function findNodes() {
  const query = search.value.trim().toLowerCase();
  const matches = query ? [...data.names.keys()].filter((node) => data.names[node].toLowerCase().includes(query)) : [];
  const exact = matches.filter((node) => data.names[node].toLowerCase() === query);
  focus = new Set(exact.length ? exact : matches);
  if (focus.size === 1) view.approach([...focus][0]);
  else view.reset();
  update();
}

function addLegendEntry(label, paint) {
  const swatch = element("canvas", "", { width: 44, height: 28 });
  swatch.style.width = "22px";
  paint(swatch.getContext("2d"));
  byId("legend").appendChild(element("span")).append(swatch, label);
}

for (const { label, colour, shape } of data.legend.filter((group) => group.label)) {
  addLegendEntry(label, (context) => {
    Object.assign(context, { fillStyle: colour, strokeStyle: data.colours.ink, lineWidth: 2 });
    traceMarker(context, shape, 30, 14, 10);
    context.fill();
    context.stroke();
  });
}
if (data.figures.weight.some((weight) => weight < 0)) {
  for (const [sign, dashes] of [["positive", []], ["negative", [12, 4]]]) {
    addLegendEntry(`${sign} weight`, (context) => {
      Object.assign(context, { strokeStyle: data.colours[sign], lineWidth: 5 });
      context.setLineDash(dashes);
      context.moveTo(0, 14);
      context.lineTo(44, 14);
      context.stroke();
    });
  }
}

byId("notes").textContent = data.notes.join(" ");
chooser.append(...Object.keys(measures).map((name) => element("option", name)));
// Where every edge is certain, a cut on probability would do nothing.
if (!probability?.some((value) => value < 0.999)) chooser.value = "strength";
chooser.addEventListener("change", update);
Object.assign(slider, { min: 0, max: SLIDER_STEPS, value: 0 });
slider.addEventListener("input", update);
search.addEventListener("input", findNodes);
byId("zoom-in").addEventListener("click", () => view.zoomBy(1.5));
byId("zoom-out").addEventListener("click", () => view.zoomBy(1 / 1.5));
byId("reset").addEventListener("click", () => {
  [search.value, slider.value] = ["", 0];
  findNodes();
});
update();
