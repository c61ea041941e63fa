// The page's lists and messages. Text is only ever set as text, never as markup.

import { LABEL_KEYS } from "./commands.js";
import { getLabelColor } from "./timeline.js";

const NOTICE_MILLISECONDS = 5000;
let noticeTimer;

export function getElement(id) {
  return document.getElementById(id);
}

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// `state` is "loading", "failed" or empty.
export function showOverlay(title, text, state = "") {
  Object.assign(getElement("overlay"), { hidden: false, className: state });
  getElement("overlay-title").textContent = title;
  getElement("overlay-text").textContent = text;
}

export function showNotice(text, isFailure = false) {
  const notice = Object.assign(getElement("notice"), { hidden: false, textContent: text, className: isFailure ? "failed" : "" });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), NOTICE_MILLISECONDS * (isFailure ? 3 : 1));
}

export function renderVideos(videos, currentName, onOpen) {
  const list = getElement("videos");
  if (list.children.length !== videos.length) {
    const createParts = () => ["name", "count", "bar"].map((className) => createElement("span", { className }));
    list.replaceChildren(...videos.map(() => createElement("li", {}, createElement("button", {}, ...createParts()))));
  }
  videos.forEach(({ name, count, reviewed }, index) => {
    const button = list.children[index].firstChild;
    const title = `${name}: ${count} labels, ${Math.round(100 * reviewed)}% reviewed`;
    button.ariaCurrent = name === currentName ? "true" : null;
    if (button.title === title) return;
    Object.assign(button, { title, onclick: () => onOpen(name) });
    [button.children[0].textContent, button.children[1].textContent] = [name, count || ""];
    button.children[2].style.setProperty("--fraction", `${100 * reviewed}%`);
  });
  getElement("video-count").textContent = `${videos.filter((video) => video.reviewed > 0.99).length} of ${videos.length} done`;
}

export function renderLabels(labels, counts, { onClick, onRename }) {
  if (getElement("labels").contains(document.activeElement)) return;
  const items = labels.map((label, index) => {
    const button = createElement("button", { title: "Drop a click at the playhead", onclick: () => onClick(label) }, LABEL_KEYS[index]?.toUpperCase() ?? "+");
    button.style.setProperty("--color", getLabelColor(index));
    const input = createElement("input", { value: label, title: "Rename", maxLength: 200 });
    input.onkeydown = (event) => void (event.key === "Escape" && (input.value = label));
    input.onchange = () => {
      input.blur();
      onRename(label, input.value);
    };
    return createElement("li", {}, button, input, createElement("span", { className: "count" }, counts.get(label) ?? ""));
  });
  getElement("labels").replaceChildren(...items);
}

export function renderKeys(bindings) {
  const rows = [["Drop a click", { 1: ["1"], 2: ["2"], 3: ["…"] }], ...bindings].flatMap(([description, keys]) => [
    createElement("dt", {}, ...Object.values(keys).flatMap(([caption]) => (caption ? createElement("kbd", {}, caption) : []))),
    createElement("dd", {}, description),
  ]);
  getElement("keys").replaceChildren(...rows);
}

export function renderTraining({ state, progress, message }) {
  Object.assign(getElement("training-progress"), { hidden: state !== "running", value: progress });
  const text = state === "failed" ? `Training failed: ${message}` : message;
  Object.assign(getElement("training-message"), { textContent: text, title: text });
  getElement("train").disabled = state === "running";
}
