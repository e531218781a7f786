// The client's copy of a study: one array of cells per field, indexed by trial number.

import { decodeCell } from "cells.js";
import { formatState, formatValue } from "format.js";

const KIND_LABELS = { constraints: "constraint", metrics: "metric", user_attrs: "attribute" };

export class Trials {
  cells = new Map();
  versions = [];
  version = 0;
  orphaned = [];

  applyChanges({ columns, overview, analysis, cells }) {
    this.columns = columns ?? this.columns;
    this.overview = overview ?? this.overview;
    this.analysis = analysis ?? this.analysis;
    if (columns || overview || cells) this.version++;
    if (cells) {
      for (const key of Object.keys(cells)) this.getColumn(key);
      for (const [key, column] of this.cells) {
        cells.number.forEach((number, row) => {
          column[number] = decodeCell(cells[key]?.[row] ?? null);
        });
      }
      for (const number of cells.number) this.versions[number] = this.version;
    }
    const states = this.getColumn("state");
    for (const number of this.orphaned) if (states[number] === "LOST") states[number] = "RUNNING";
    this.orphaned = this.overview.orphaned;
    for (const number of this.orphaned) if (states[number] === "RUNNING") states[number] = "LOST";
    this.numbers = this.getColumn("number").filter((number) => number < this.overview.nTrials);
    this.front = new Set(this.overview.front);
    this.buildFields();
  }

  getColumn(key) {
    if (!this.cells.has(key)) this.cells.set(key, []);
    return this.cells.get(key);
  }

  createField(key, name, options) {
    return {
      key,
      name,
      shortName: name,
      cells: this.getColumn(key),
      formatCell: formatValue,
      ...options,
    };
  }

  buildFields() {
    const { objectives, hasSetCosts } = this.overview;
    this.objectives = objectives.map((item, i) => this.createField(`value:${i}`, item.name, item));
    this.params = this.columns.params.map((param) => {
      const options = { kind: "parameter", ...param };
      const field = this.createField(`params:${param.name}`, param.name, options);
      // Older trials may have values outside the current distribution.
      const values = field.cells.filter((cell) => cell !== null);
      field.isLog &&= values.every((value) => value > 0);
      field.choices &&= [...new Set([...param.choices.map(decodeCell), ...values])];
      return field;
    });
    const keyed = Object.entries(KIND_LABELS).flatMap(([attr, kind]) =>
      this.columns[attr].map((name) => this.createField(`${attr}:${name}`, name, { kind })),
    );
    for (const field of keyed)
      if (field.kind === "metric") field.metricSign = this.getMetricSign(field.name);
    const optional = [
      this.createField("last_step", "last step"),
      this.createField("n_cases", "cases"),
      this.createField("n_retries", "retries"),
      this.createField("duration", "seconds"),
      ...(hasSetCosts ? [this.createField("cost", "cost")] : []),
      this.createField("repeat_of", "repeat of"),
      this.createField("failure", "failure"),
    ].filter(({ cells }) => cells.some((cell) => cell !== null));
    this.number = this.createField("number", "trial");
    this.state = this.createField("state", "state", { formatCell: formatState });
    this.fields = [this.number, this.state, this.objectives, this.params, keyed, optional].flat();
  }

  // Returns 1 if lower values of `metric` are better, -1 if higher ones are, and 0 if unknown.
  getMetricSign(metric) {
    return this.analysis?.metricSigns.find(([name]) => name === metric)?.[1] ?? 0;
  }

  getField(key) {
    return this.fields.find((field) => field.key === key);
  }
}
