// What each key does. The page's list of keys is built from the same table.

import { roundTime } from "./document.js";

export const LABEL_KEYS = "1234567890qwetyiopasdfghlzcvbm";
export const SINGLE_PRESS_KEYS = [" ", "Enter", "x", "Delete", "Backspace"]; // Holding one does not repeat it.
const SPEEDS = [0.25, 0.5, 1, 1.5, 2, 4, 8];

// `editor` has the player, the timeline, the open document, and callbacks of the page.
export function createCommands(editor) {
  const { player } = editor;
  const getTime = () => roundTime(Math.min(player.currentTime, editor.document.duration));

  function stepFrames(count) {
    player.pause();
    editor.seekTo((Math.floor(player.currentTime * editor.fps + 1e-3) + count + 0.5) / editor.fps, true);
  }

  function changeSpeed(step) {
    player.playbackRate = SPEEDS[SPEEDS.indexOf(player.playbackRate) + step] ?? player.playbackRate;
  }

  function selectSpan(span, emptyMessage) {
    if (!span) return emptyMessage && editor.showNotice(emptyMessage);
    editor.document.selection = span;
    editor.seekTo(span.start);
  }

  function selectAdjacentLabel(step) {
    const { annotations, selection } = editor.document;
    const sorted = annotations.toSorted((first, second) => step * (first.start - second.start));
    const isAtSelection = sorted.includes(selection) && Math.abs(selection.start - getTime()) < 0.01;
    const isAhead = (span) => step * (span.start - getTime()) >= 0;
    selectSpan(isAtSelection ? sorted[sorted.indexOf(selection) + 1] : sorted.find(isAhead));
  }

  function selectNextPrediction() {
    const { predictions, selection } = editor.document;
    const next = predictions[(predictions.indexOf(selection) + 1) % predictions.length];
    selectSpan(next, editor.hasModel() ? "No prediction is left in this video." : "Train a model to get predictions.");
  }

  function setBoundary(side) {
    const { selection } = editor.document;
    if (!selection) return editor.showNotice("Drop or select a label first.");
    const time = getTime();
    const [start, end] = side === "start" ? [time, Math.max(time, selection.end)] : [Math.min(time, selection.start), time];
    if (selection.key) Object.assign(selection, { start, end });
    else if (start !== selection.start || end !== selection.end) {
      editor.document.applyEdit({ remove: [selection], add: [{ ...selection, start, end }] });
    }
  }

  function decidePrediction(isAccepted) {
    const { selection } = editor.document;
    if (!selection?.key) return editor.showNotice("Press N to select a prediction.");
    const decision = isAccepted ? { add: [selection] } : { rejectedKey: selection.key };
    editor.document.applyEdit({ ...decision, review: [[selection.start, selection.end]] });
    selectSpan(editor.document.predictions[0]);
  }

  function deleteSelection() {
    const { selection } = editor.document;
    if (selection?.key) decidePrediction(false);
    else if (selection) editor.document.applyEdit({ remove: [selection] });
  }

  function markReviewed() {
    const ends = editor.document.reviewed.map(([, end]) => end).filter((end) => end <= getTime());
    editor.document.applyEdit({ review: [[Math.max(0, ...ends), getTime()]] });
  }

  const applyEdit = (edit) => editor.document.applyEdit(edit);
  const reportConflict = (isApplied) => isApplied || editor.showNotice("Skipped a step whose label was changed elsewhere.");
  const redoEdit = () => reportConflict(editor.document.redoEdit());
  return {
    // What was played or stepped through before a click has been reviewed.
    addClick(label) {
      editor.hasClickedInPlayback = true;
      applyEdit({ add: [{ start: getTime(), end: getTime(), label }], review: [[editor.playedFrom, getTime()]] });
    },
    // Each row is a description, and for each key its caption and its function.
    bindings: [
      ["Play or pause", { " ": ["Space", () => (player.paused ? player.play().catch(() => {}) : player.pause())] }],
      ["Step a frame", { ArrowLeft: ["←", () => stepFrames(-1)], ArrowRight: ["→", () => stepFrames(1)] }],
      ["Step a second", {
        "Shift+ArrowLeft": ["⇧←", () => editor.seekTo(player.currentTime - 1, true)],
        "Shift+ArrowRight": ["⇧→", () => editor.seekTo(player.currentTime + 1, true)],
      }],
      ["Slower, faster", { ",": [",", () => changeSpeed(-1)], ".": [".", () => changeSpeed(1)] }],
      ["Zoom, or scroll", {
        "-": ["−", () => editor.timeline.zoomView(0.5)],
        "+": ["+", () => editor.timeline.zoomView(2)],
        "=": [null, () => editor.timeline.zoomView(2)],
      }],
      ["Select a label", { j: ["J", () => selectAdjacentLabel(-1)], k: ["K", () => selectAdjacentLabel(1)] }],
      ["Set its start, end", { "[": ["[", () => setBoundary("start")], "]": ["]", () => setBoundary("end")] }],
      ["Delete it", { Delete: ["Del", deleteSelection], Backspace: [null, deleteSelection] }],
      ["Undo, redo", {
        "Ctrl+z": ["^Z", () => reportConflict(editor.document.undoEdit())],
        "Ctrl+y": ["^Y", redoEdit],
        "Ctrl+Shift+z": [null, redoEdit],
      }],
      ["Reviewed to here, all", {
        r: ["R", markReviewed],
        "Shift+r": ["⇧R", () => applyEdit({ review: [[0, editor.document.duration]] })],
      }],
      ["Not reviewed from here", { u: ["U", () => applyEdit({ unreview: [[getTime(), editor.document.duration]] })] }],
      ["Least certain prediction", { n: ["N", selectNextPrediction] }],
      ["Accept, reject it", { Enter: ["Enter", () => decidePrediction(true)], x: ["X", () => decidePrediction(false)] }],
      ["Previous, next video", { ArrowUp: ["↑", () => editor.stepVideo(-1)], ArrowDown: ["↓", () => editor.stepVideo(1)] }],
    ],
  };
}

export function getKeyName(event) {
  if (event.altKey && /^\w+$/.test(event.key)) return `Alt+${event.key}`; // Option also types [ and ].
  const isLetter = event.key.length === 1 && event.key.toLowerCase() !== event.key.toUpperCase();
  const hasControl = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const hasShift = event.shiftKey && (isLetter || event.key.length > 1);
  return `${hasControl ? "Ctrl+" : ""}${hasShift ? "Shift+" : ""}${isLetter ? event.key.toLowerCase() : event.key}`;
}
