/** A new element. Its content is set as text, so a name is never read as markup. */
function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function figureText(column, value) {
  if (typeof value !== "number") return value === true ? "yes" : value || "";
  if (/^(lag|community|(in_|out_)?degree)$/.test(column)) return String(value);
  if (/^(probability|frequency|predictability)/.test(column)) return value.toFixed(3);
  return value.toPrecision(column === "std_error" ? 2 : 3);
}

/**
 * A sortable table. It holds one page of rows until more are asked for.
 * A column is {name, value(row)}, with cell(row) if it makes its own cells, or `csvOnly`.
 */
class SortedTable {
  static PAGE = 200;
  static collator = new Intl.Collator(undefined, { numeric: true });

  constructor(scroller, head, body, more) {
    Object.assign(this, { scroller, head, body, more, sorted: null });
    more.addEventListener("click", () => this.addPage());
  }

  /** Rows keep the order that they come in, until a column is chosen. */
  show(columns, rows) {
    Object.assign(this, { columns, rows: [...rows], shown: columns.filter((column) => !column.csvOnly) });
    const by = columns.find((column) => column.name === this.sorted?.name);
    if (by) this.rows.sort((a, b) => (this.sorted.descending ? -1 : 1) * SortedTable.compare(by.value(a), by.value(b)));
    this.head.replaceChildren(...this.shown.map((column) => this.heading(column)));
    this.body.replaceChildren();
    this.addPage();
    this.scroller.scrollTop = 0;
  }

  static compare(a, b) {
    return typeof a === "string" ? SortedTable.collator.compare(a, b) : a - b;
  }

  holdsText(column) {
    return this.rows.length > 0 && typeof column.value(this.rows[0]) === "string";
  }

  heading(column) {
    const cell = element("th", "", { className: this.holdsText(column) ? "text" : "" });
    const chosen = column.name === this.sorted?.name;
    if (chosen) cell.setAttribute("aria-sort", this.sorted.descending ? "descending" : "ascending");
    cell.appendChild(element("button", column.name.replaceAll("_", " "))).addEventListener("click", () => {
      this.sorted = { name: column.name, descending: chosen ? !this.sorted.descending : !this.holdsText(column) };
      this.show(this.columns, this.rows);
      this.head.querySelector("[aria-sort] button").focus({ preventScroll: true });
    });
    return cell;
  }

  addPage() {
    const { body } = this;
    for (const row of this.rows.slice(body.children.length, body.children.length + SortedTable.PAGE)) {
      const line = body.appendChild(element("tr"));
      for (const column of this.shown) {
        const cell = column.cell?.(row) ?? element("td", figureText(column.name, column.value(row)));
        if (this.holdsText(column)) cell.classList.add("text", column.name);
        line.append(cell);
      }
    }
    const rest = this.rows.length - body.children.length;
    this.more.hidden = rest === 0;
    this.more.textContent = `Show more (${rest.toLocaleString("en")} left)`;
  }

  /** All the listed rows, in their order. `cells` maps a text to its stored form, which no spreadsheet runs. */
  csv(cells) {
    const field = (value) => (typeof value === "string" ? `"${(cells.get(value) ?? value).replaceAll('"', '""')}"` : value);
    const lines = this.rows.map((row) => this.columns.map((column) => field(column.value(row))));
    return [this.columns.map((column) => column.name), ...lines].map((line) => `${line.join(",")}\n`).join("");
  }
}
