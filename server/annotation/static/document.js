// One video's labels, reviewed ranges and predictions, with undo and redo.

export function roundTime(seconds) {
  return Math.round(seconds * 1000) / 1000;
}

function isSameSpan(first, second) {
  return first.start === second.start && first.end === second.end && first.label === second.label;
}

function subtractRanges(ranges, removed) {
  return removed.reduce(
    (rest, [first, last]) =>
      rest
        .flatMap(([start, end]) => [[start, Math.min(end, first)], [Math.max(start, last), end]])
        .filter(([start, end]) => end > start),
    ranges,
  );
}

function invertEdit({ add, remove, review, unreview }) {
  return { add: remove, remove: add, review: unreview, unreview: review };
}

export class VideoDocument {
  annotations = [];
  reviewed = [];
  selection = null;
  #predictions = [];
  #undoStack = [];
  #redoStack = [];

  constructor(name, duration, saveQueue) {
    Object.assign(this, { name, duration, saveQueue });
    this.rejected = new Set(JSON.parse(localStorage.getItem(`rejected:${name}`)));
  }

  // The predictions that await a decision, least certain first.
  get predictions() {
    return this.#predictions.filter((span) => span.isUndecided);
  }

  setLabels({ annotations, reviewed }) {
    this.annotations = annotations;
    this.reviewed = reviewed ?? [[0, this.duration]];
    this.#refreshSelection();
  }

  setPredictions(segments) {
    this.#predictions = segments
      .map(({ start, end, label, score }) => {
        const span = { start: roundTime(start), end: roundTime(Math.min(end, this.duration)), label, score };
        return { ...span, key: JSON.stringify(span) };
      })
      .sort((first, second) => first.score - second.score);
    this.#refreshSelection();
  }

  // Records only what changes, so that undoing it restores the previous state.
  applyEdit({ add = [], remove = [], review = [], unreview = [], rejectedKey }) {
    const edit = {
      add: add
        .map(({ start, end, label }) => ({ start, end, label }))
        .filter((span) => !this.annotations.some((other) => isSameSpan(span, other))),
      remove,
      review: subtractRanges(review.filter(([start, end]) => end > start), this.reviewed),
      unreview: subtractRanges(unreview, subtractRanges(unreview, this.reviewed)),
    };
    if (!rejectedKey && !Object.values(edit).some((list) => list.length)) return;
    this.#undoStack.push({ edit, rejectedKey });
    this.#redoStack = [];
    this.#commitEdit(edit, rejectedKey);
  }

  // Undo and redo return false if another tab or an editor has changed the edit's labels.
  undoEdit() {
    return this.#revertEdit(this.#undoStack, this.#redoStack);
  }

  redoEdit() {
    return this.#revertEdit(this.#redoStack, this.#undoStack);
  }

  renameLabel(oldLabel, newLabel) {
    const history = [...this.#undoStack, ...this.#redoStack].flatMap(({ edit }) => [...edit.add, ...edit.remove]);
    for (const span of [...this.annotations, ...this.#predictions, ...history]) {
      if (span.label === oldLabel) span.label = newLabel;
    }
  }

  #revertEdit(source, destination) {
    if (!source.length) return true;
    const { edit, rejectedKey } = source.pop();
    if (!edit.add.every((span) => this.annotations.some((other) => isSameSpan(span, other)))) return false;
    destination.push({ edit: invertEdit(edit), rejectedKey });
    this.#commitEdit(invertEdit(edit), rejectedKey);
    return true;
  }

  #commitEdit(edit, toggledKey) {
    const isRemoved = (span) => edit.remove.some((other) => isSameSpan(span, other));
    this.annotations = [...this.annotations.filter((span) => !isRemoved(span)), ...edit.add];
    this.reviewed = [...subtractRanges(this.reviewed, edit.unreview), ...edit.review];
    if (toggledKey) {
      if (!this.rejected.delete(toggledKey)) this.rejected.add(toggledKey);
      localStorage.setItem(`rejected:${this.name}`, JSON.stringify([...this.rejected]));
    }
    this.selection = edit.add[0] ?? this.selection;
    this.#refreshSelection();
    this.saveQueue.addEdit("edit", structuredClone({ video: this.name, duration: this.duration, ...edit }));
  }

  #refreshSelection() {
    const byLabel = Map.groupBy(this.annotations, (span) => span.label);
    for (const span of this.#predictions) {
      const isLabeled = byLabel.get(span.label)?.some(({ start, end }) => start <= span.end && end >= span.start);
      span.isUndecided = !isLabeled && !this.rejected.has(span.key);
    }
    const candidates = this.selection?.key ? this.predictions : this.annotations;
    this.selection &&= candidates.find((span) => isSameSpan(span, this.selection)) ?? null;
  }
}
