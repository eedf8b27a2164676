const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const data = JSON.parse(byId("data").textContent);
for (const links of data.views) links.strength = (links.figures.difference ?? links.figures.weight).map(Math.abs);
const allNodes = [...data.names.keys()];
const groupOf = (node) => data.groups?.[node] ?? data.legend[data.style[node]].label;
const valuesOf = (links, measure) => (measure === "strength" ? links.strength : links.figures[measure]) ?? [];
const touches = (edge, nodes) => nodes.has(view.links.source[edge]) || nodes.has(view.links.target[edge]);

const [search, slider, tooltip] = ["search", "slider", "tooltip"].map(byId);
const controls = { search, ...Object.fromEntries(["view", "measure", "cut", "listing"].map((id) => [id, byId(id)])) };
const table = new SortedTable(byId("scroll"), byId("columns"), byId("rows"), byId("more"));
const view = new GraphView(byId("canvas"), data);
let focus = new Set();

/** Draws and lists what the controls ask for. */
function update() {
  const { links } = view;
  const values = valuesOf(links, controls.measure.value);
  const all = [...links.source.keys()];
  const edges = all.filter((edge) => (values[edge] ?? Infinity) >= Number(controls.cut.value));
  const searching = focus.size > 0 || search.value.trim() !== "";
  const listed = searching ? edges.filter((edge) => touches(edge, focus)) : edges;
  const noun = links.figures.difference ? "difference" : "edge";
  const scope = focus.size === 1 ? `of ${data.names[[...focus][0]]}` : `of ${counted(focus.size, "matching node")}`;
  slider.value = Number(controls.cut.value);
  tooltip.hidden = true;
  byId("count").textContent = `${listed.length.toLocaleString("en")} of ${counted(all.length, noun)}`;
  byId("scope").textContent = focus.size && controls.listing.value === "Edges" ? scope : "";
  const found = searching ? all.filter((edge) => touches(edge, focus)) : all;
  byId("why").textContent = searching && !focus.size ? whyNoNode() : whyFewer(found.length, listed.length, noun);
  view.show(edges, focus);
  if (controls.listing.value === "Nodes") table.show(nodeColumns(), searching ? focus : allNodes);
  else table.show(edgeColumns(links), listed);
}

const cutText = () => `${controls.measure.value} ≥ ${Number(controls.cut.value)}`;

function whyFewer(found, listed, noun) {
  if (found > listed) return `The cut at ${cutText()} hides ${counted(found - listed, noun)}${focus.size ? " here" : ""}.`;
  if (found) return "";
  return data.notes.length && focus.size ? `No ${noun} here is in the part that is shown.` : `There is no ${noun} here.`;
}

function whyNoNode() {
  const [aside] = matching(data.setAside, ([name]) => [name]);
  const [hidden] = matching(data.notShown, (name) => [name]);
  if (aside) return `${aside[0]} was set aside: ${aside[1]}`;
  if (hidden === undefined) return `No node or group matches “${search.value.trim()}”.`;
  return `${hidden} is not among the ${counted(data.names.length, "node")} shown. Draw it with around, or --around.`;
}

/** The items with a text that is the query, or failing that, one that holds it. */
function matching(items, textsOf) {
  const query = search.value.trim().toLowerCase();
  const having = (test) => items.filter((item) => textsOf(item).some((text) => test(text.trim().toLowerCase())));
  const exact = having((text) => text === query);
  return query ? (exact.length ? exact : having((text) => text.includes(query))) : [];
}

function findNodes() {
  // A name that is not drawn may be part of one that is.
  const undrawn = [...data.notShown, ...data.setAside.map(([name]) => name)];
  const found = matching([...allNodes, ...undrawn], (item) =>
    typeof item === "string" ? [item] : [data.names[item], data.groups?.[item] ?? ""]);
  const inGroup = () => matching(allNodes, (node) => [groupOf(node)]);
  focus = new Set(found.length ? found.filter((item) => typeof item === "number") : inGroup());
  if (focus.size === 1) view.approach([...focus][0]);
  else view.reset();
  update();
}

/** A node's name, with its colour and its group. */
function nameColumns(name, nodeOf, groupName) {
  const cell = (row) => {
    const node = nodeOf(row);
    const made = element("td");
    made.append(element("span", data.names[node], { className: "name" }));
    if (data.groups) made.append(element("small", groupOf(node)));
    if (data.legend[0].label) made.style.setProperty("--group", data.legend[data.style[node]].colour);
    return made;
  };
  const group = { name: groupName, value: (row) => groupOf(nodeOf(row)), csvOnly: true };
  return [{ name, value: (row) => data.names[nodeOf(row)], cell }, ...(data.groups ? [group] : [])];
}

const figureColumns = (figures) => Object.entries(figures).map(([name, values]) => ({ name, value: (row) => values[row] }));
const nodeColumns = () => [...nameColumns("node", (node) => node, "group"), ...figureColumns(data.nodes)];

function weightText(edge) {
  const { difference, weight, signed } = view.links.figures;
  return (signed?.[edge] === false ? "±" : "") + figureText("weight", (difference ?? weight)[edge]);
}

function edgeColumns(links) {
  const [source, target] = ["source", "target"].map((end) => nameColumns(end, (edge) => links[end][edge], `${end}_group`));
  const special = { weight: { cell: (edge) => element("td", weightText(edge)) }, signed: { csvOnly: true } };
  const { difference, probability } = links.figures;
  const leading = difference ? { difference, probability } : {};
  const figures = figureColumns({ ...leading, ...links.figures }).map((column) => ({ ...column, ...special[column.name] }));
  return [source[0], target[0], ...figures, ...source.slice(1), ...target.slice(1)];
}

function showTooltip(node, left, top) {
  tooltip.hidden = node < 0;
  if (node < 0) return;
  const { links } = view;
  const alone = new Set([node]);
  const edges = view.edges.filter((edge) => touches(edge, alone));
  const lines = edges.slice(0, 6).map((edge) => {
    const leaves = links.source[edge] === node;
    const other = data.labels[leaves ? links.target[edge] : links.source[edge]];
    const { lag, group_a: first, group_b: second } = links.figures;
    const when = lag ? (lag[edge] ? `, lag ${lag[edge]}` : ", same row") : first ? `, ${first[edge]} to ${second[edge]}` : "";
    return `${links.arrow[edge] ? (leaves ? "to " : "from ") : ""}${other}${when}: ${weightText(edge)}`;
  });
  const kind = data.nodes.kind?.[node];
  const facts = [groupOf(node), kind !== "continuous" && kind, counted(edges.length, "edge")].filter(Boolean).join(", ");
  tooltip.textContent = [data.names[node], facts, ...lines, ...(edges.length > 6 ? ["…"] : [])].join("\n");
  const beside = left < view.width / 2 ? left + 16 : left - tooltip.offsetWidth - 16;
  tooltip.style.left = `${Math.max(0, Math.min(beside, view.width - tooltip.offsetWidth))}px`;
  tooltip.style.top = `${Math.max(0, top < view.height / 2 ? top + 16 : top - tooltip.offsetHeight - 16)}px`;
}

function useView() {
  view.use(data.views[controls.view.value]);
  byId("legend").replaceChildren(...legendEntries(data, view.links).map(legendElement));
}

/** Gives the slider round steps over the measure's range, so that the printed cut is exact, and lowers the cut. */
function useMeasure() {
  const values = data.views.flatMap((links) => valuesOf(links, controls.measure.value)).filter((value) => value !== null);
  const [least, most] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), values[0] ?? 0));
  const [low, high] = controls.measure.value === "strength" ? [least, most] : [Math.min(least, 0.5), 1];
  const digits = Math.min(Math.max(Math.ceil(-Math.log10((high - low || high || 1) / 20)), 0), 20);
  const [min, max] = [low, high].map((end) => (Math.floor(end * 10 ** digits) / 10 ** digits).toFixed(digits));
  Object.assign(slider, { min, max, step: (10 ** -digits).toFixed(digits) });
  controls.cut.value = min;
}

function download(name, blob) {
  const link = element("a", "", { download: name, href: URL.createObjectURL(blob) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function saveTable() {
  download(`${controls.listing.value.toLowerCase()}.csv`, new Blob([table.csv(new Map(data.csvCells))], { type: "text/csv" }));
}

function savePicture() {
  const what = [view.links.title, `${byId("count").textContent} ${byId("scope").textContent}`.trim(), cutText()];
  const caption = [what.filter(Boolean).join("; "), ...data.notes];
  pictureWithLegend(view, legendEntries(data, view.links), caption).toBlob((blob) => download("graph.png", blob));
}

/** The controls are kept in the history's entry, so that Back and Reload restore them with the graph. */
function remember() {
  history.replaceState(Object.fromEntries(Object.entries(controls).map(([id, control]) => [id, control.value])), "");
}

function start() {
  byId("notes").textContent = data.notes.join(" ");
  controls.view.append(...data.views.map((links, index) => element("option", links.title, { value: index })));
  byId("views").hidden = data.views.length === 1;
  document.body.classList.toggle("wide-table", Object.keys(data.views[0].figures).length > 4);
  const having = (measure) => data.views.flatMap((links) => valuesOf(links, measure));
  const measures = [...["probability", "frequency"].filter((measure) => having(measure).length), "strength"];
  controls.measure.append(...measures.map((name) => element("option", name)));
  // Where every edge is certain, a cut on probability would do nothing.
  if (!having("probability").some((value) => value < 0.999)) controls.measure.value = "strength";
  if (!data.views[0].source.length) controls.view.value = data.views.length - 1;

  const { cut, ...kept } = history.state ?? {};
  for (const [id, value] of Object.entries(kept)) {
    const { options } = controls[id];
    if (!options || [...options].some((option) => option.value === value)) controls[id].value = value;
  }
  useView();
  useMeasure();
  controls.cut.value = cut ?? controls.cut.value;
  findNodes();
}

function on(id, type, ...actions) {
  byId(id).addEventListener(type, () => actions.forEach((action) => action()));
}

on("view", "change", useView, update);
on("measure", "change", useMeasure, update);
on("slider", "input", () => (controls.cut.value = slider.value), update);
on("cut", "input", update);
on("listing", "change", update);
on("search", "input", findNodes);
on("zoom-in", "click", () => view.zoomBy(1.5));
on("zoom-out", "click", () => view.zoomBy(1 / 1.5));
on("reset", "click", () => (search.value = ""), useMeasure, findNodes);
on("save-table", "click", saveTable);
on("save-picture", "click", savePicture);
for (const type of ["change", "click"]) document.addEventListener(type, remember);
for (const id of ["search", "cut"]) on(id, "input", remember);
listenForGestures(view, {
  onPoint: showTooltip,
  onChoose(node) {
    search.value = node < 0 ? "" : data.names[node];
    focus = new Set(node < 0 ? [] : [node]);
    update();
  },
});
start();
