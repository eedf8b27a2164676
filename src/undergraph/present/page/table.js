/** A new element. Its content is set as text, so a name is never read as markup. */
function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function figureText(column, value) {
  if (value === null) return "";
  if (column === "probability" || column === "frequency") return value.toFixed(3);
  return value.toPrecision(column === "std_error" ? 2 : 3);
}

/** The sortable table of edges. It holds one page of rows until more are asked for. */
class EdgeTable {
  static PAGE = 200;

  constructor(head, body, more, data) {
    Object.assign(this, { body, more, data, edges: [], order: () => 0 });
    const collator = new Intl.Collator(undefined, { numeric: true });
    for (const column of ["source", "target", ...Object.keys(data.figures)]) {
      const values = data.figures[column];
      const rising = values
        ? (a, b) => values[a] - values[b]
        : (a, b) => collator.compare(data.names[data[column][a]], data.names[data[column][b]]);
      const cell = head.appendChild(element("th"));
      cell.appendChild(element("button", column.replace("_", " "))).addEventListener("click", () => {
        const descending = cell.getAttribute("aria-sort") === "ascending";
        for (const other of head.children) other.removeAttribute("aria-sort");
        cell.setAttribute("aria-sort", descending ? "descending" : "ascending");
        this.order = descending ? (a, b) => rising(b, a) : rising;
        this.show(this.edges);
      });
    }
    more.addEventListener("click", () => this.addPage());
  }

  show(edges) {
    this.edges = [...edges].sort(this.order);
    this.body.replaceChildren();
    this.addPage();
  }

  addPage() {
    const { data, body } = this;
    for (const edge of this.edges.slice(body.children.length, body.children.length + EdgeTable.PAGE)) {
      const names = [data.source[edge], data.target[edge]].map((node) => data.names[node]);
      body.appendChild(element("tr")).append(
        ...names.map((name) => element("td", name, { title: name })),
        ...Object.entries(data.figures).map(([column, values]) => element("td", figureText(column, values[edge]))),
      );
    }
    const rest = this.edges.length - body.children.length;
    this.more.hidden = rest === 0;
    this.more.textContent = `Show more (${rest.toLocaleString("en")} left)`;
  }
}
