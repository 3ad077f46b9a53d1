// A sortable, paginated table whose rows expand if they have `children`.
import { createButton, html, replaceContent } from "./dom.js";
import { formatCount, formatTimeWithInterval } from "./format.js";

const PAGE_SIZE = 200;
const collator = new Intl.Collator("en", { numeric: true });

// Rows with an empty value sort last in either direction.
function sortRows(rows, column, direction) {
  if (!column) return rows;
  const keyed = rows.map((row) => ({ row, key: (column.order || column.value)(row) }));
  const isBlank = ({ key }) => key === "" || Number.isNaN(key);
  const compare = column.number ? (a, b) => a - b : collator.compare;
  const filled = keyed.filter((item) => !isBlank(item)).sort((a, b) => direction * compare(a.key, b.key));
  return [...filled, ...keyed.filter(isBlank)].map(({ row }) => row);
}

// A column is {title, value(row)}, and may have `number`, `prose`, show(value, row) and order(row).
export class Table {
  constructor(tableColumns, rows, { sortedBy = -1, firstPage = 15 } = {}) {
    this.firstPage = firstPage;
    this.columns = tableColumns;
    this.column = tableColumns[sortedBy];
    this.direction = -1;
    this.headings = tableColumns.map((column) => html("th", { scope: "col", class: column.number && "number" },
      createButton(column.title, () => this.sortBy(column))));
    this.body = html("tbody");
    const head = html("thead", {}, html("tr", {}, this.headings));
    this.element = html("div", { class: "scroller" }, html("table", {}, head, this.body));
    this.setRows(rows);
  }

  setRows(rows) {
    this.root = { children: rows };
    this.shown = new Map([[this.root, this.firstPage]]); // visible child count of each expanded row
    this.draw();
  }

  sortBy(column) {
    if (column === this.column) this.direction *= -1;
    else this.direction = column.number ? -1 : 1;
    this.column = column;
    this.draw();
  }

  draw() {
    this.headings.forEach((heading, index) => {
      if (this.columns[index] !== this.column) heading.removeAttribute("aria-sort");
      else heading.setAttribute("aria-sort", this.direction > 0 ? "ascending" : "descending");
    });
    replaceContent(this.body, this.renderChildren(this.root, 0));
  }

  // Redraws, and keeps the keyboard focus on the same row.
  setVisibleCount(event, row, shown) {
    const line = event.currentTarget.closest("tr").sectionRowIndex;
    if (shown) this.shown.set(row, shown);
    else this.shown.delete(row);
    this.draw();
    const control = this.body.rows[line].querySelector("button");
    if (control) control.focus({ preventScroll: true });
  }

  renderChildren(parent, depth) {
    const shown = this.shown.get(parent);
    if (!shown) return [];
    const rows = sortRows(parent.children, this.column, this.direction).slice(0, shown);
    const indent = { paddingLeft: `${2 + 16 * depth}px` };
    const lines = rows.map((row) => [this.renderRow(row, indent), this.renderChildren(row, depth + 1)]);
    const hidden = parent.children.length - shown;
    if (hidden <= 0) return lines;
    const text = hidden > PAGE_SIZE ? `Show ${PAGE_SIZE} more of ${formatCount(hidden)}` : `Show ${hidden} more`;
    const more = createButton(text, (event) => this.setVisibleCount(event, parent, shown + PAGE_SIZE));
    const cell = html("td", { class: "more", colspan: this.columns.length, style: indent }, more);
    return [lines, html("tr", {}, cell)];
  }

  renderRow(row, indent) {
    return html("tr", {}, this.columns.map((column, index) => {
      let content = (column.show || String)(column.value(row), row);
      if (index === 0 && row.children) {
        const open = this.shown.has(row);
        content = createButton(content, (event) => this.setVisibleCount(event, row, open ? 0 : this.firstPage));
        content.setAttribute("aria-expanded", open);
      }
      const kind = (column.number && "number") || (column.prose && "prose");
      return html("td", { class: kind, style: index ? {} : indent }, content);
    }));
  }
}

export const createNumberColumn = (title, value, show) => ({ title, value, show: (v) => show(v), number: true });

// A column of times with their 90% prediction intervals, which `range(row)` returns.
export const createTimeColumn = (title, value, range) =>
  ({ title, value, show: (time, row) => formatTimeWithInterval(time, range(row)), number: true });
