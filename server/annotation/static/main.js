// Connects the player, the timeline and the lists to the server.

import { SaveQueue, buildUrl, getJson, postJson, sleep } from "./api.js";
import { streamChunks } from "./chunks.js";
import { LABEL_KEYS, SINGLE_PRESS_KEYS, createCommands, getKeyName } from "./commands.js";
import { VideoDocument, roundTime } from "./document.js";
import { getElement, renderKeys, renderLabels, renderTraining, renderVideos, showNotice, showOverlay } from "./panels.js";
import { Thumbnails, createPlayerLoader, createServerLoader } from "./thumbnails.js";
import { Timeline, formatTime } from "./timeline.js";

const POLL_MILLISECONDS = 1000;

const player = getElement("player");
const documents = new Map(); // By video name, so that each keeps its undo history.
let project = { revision: "", videos: [], labels: [], model: 0, training: {} };
let labels = []; // In the order of their keys. The browser also remembers those without a click.
let currentName = null;
let isDrawScheduled = false;

const saveQueue = new SaveQueue((error) => {
  const text = error ? "Not saved" : saveQueue.isEmpty ? "Saved" : "Saving";
  Object.assign(getElement("save-status"), { textContent: text, className: error ? "failed" : "" });
  if (error) showNotice(`Not saved: ${error.message}`, true);
  if (error && saveQueue.isEmpty) project.revision = ""; // The edit was rejected, so reload.
});
const timeline = new Timeline(getElement("timeline"), { onSeek: seekTo, onUpdate: scheduleDraw });
const editor = { player, timeline, document: null, fps: 25, playedFrom: 0, hasClickedInPlayback: false, seekTo, showNotice, stepVideo, hasModel: () => project.model > 0 };
const commands = createCommands(editor);
const keyFunctions = Object.assign({}, ...commands.bindings.map(([, keys]) => keys));

// `playedFrom` starts the range that was played or stepped through. Any other forward seek resets it.
function seekTo(time, isStep = false) {
  if (!editor.document) return;
  const clamped = Math.min(Math.max(time, 0), editor.document.duration);
  if (clamped < editor.playedFrom || (clamped > player.currentTime && !isStep)) startPlayedRange(clamped);
  player.currentTime = clamped;
  scheduleDraw();
}

function startPlayedRange(time) {
  Object.assign(editor, { playedFrom: roundTime(time), hasClickedInPlayback: false });
}

function stepVideo(step) {
  const video = project.videos[project.videos.findIndex(({ name }) => name === currentName) + step];
  if (video) openVideo(video.name);
}

function scheduleDraw() {
  if (isDrawScheduled) return;
  isDrawScheduled = true;
  requestAnimationFrame(() => {
    isDrawScheduled = false;
    timeline.drawTimeline(labels, player.currentTime);
    const { selection, duration = 0, predictions = [] } = editor.document ?? {};
    getElement("time").textContent = `${formatTime(player.currentTime)} / ${formatTime(duration)}`;
    getElement("speed").textContent = `${player.playbackRate}×`;
    getElement("play").textContent = player.paused ? "Play" : "Pause";
    const summary = predictions.length ? `${predictions.length} to accept or reject` : "";
    getElement("selection").textContent = selection ? describeSpan(selection) : summary;
    getElement("buffering").classList.toggle("active", player.seeking || (!player.paused && player.readyState < 3));
    if (!player.paused) scheduleDraw();
  });
}

function describeSpan({ start, end, label, score }) {
  const times = start === end ? formatTime(start) : `${formatTime(start)} to ${formatTime(end)}`;
  return `${label} · ${times}${score === undefined ? "" : ` · predicted, ${score.toFixed(2)}`}`;
}

function setLabels(names) {
  labels = [...new Set(names)];
  localStorage.setItem(`labels:${project.file}`, JSON.stringify(labels));
  renderLabels(labels, new Map(project.labels), { onClick: addClick, onRename: renameLabel });
  scheduleDraw();
}

// Returns the normalized name, or null with a notice if it is empty or another label has it.
function validateLabel(text, ownName) {
  const name = text.normalize().replace(/[\s\p{Cc}\p{Cs}\u200b]+/gu, " ").trim();
  const getKey = (label) => label.normalize("NFKC").toUpperCase().replaceAll(" ", "");
  const isTaken = [...labels, "(reviewed)"].some((label) => label !== ownName && getKey(label) === getKey(name));
  if (isTaken) showNotice(`The name ${name} is taken.`);
  return name && !isTaken ? name : null;
}

function renameLabel(oldLabel, text) {
  const isUnused = !project.labels.some(([label]) => label === oldLabel);
  if (!text.trim() && isUnused) return setLabels(labels.filter((label) => label !== oldLabel));
  const newLabel = validateLabel(text, oldLabel) ?? oldLabel;
  documents.forEach((videoDocument) => videoDocument.renameLabel(oldLabel, newLabel));
  if (newLabel !== oldLabel) saveQueue.addEdit("rename", { old: oldLabel, new: newLabel });
  localStorage.setItem(`renames:${project.file}`, JSON.stringify([...readStoredList("renames"), [oldLabel, newLabel]]));
  setLabels(labels.map((label) => (label === oldLabel ? newLabel : label)));
}

// A model predicts the names that its labels had in training.
function resolveLabel(name) {
  if (labels.includes(name)) return name;
  return readStoredList("renames").reduce((label, [oldLabel, newLabel]) => (label === oldLabel ? newLabel : label), name);
}

function readStoredList(name) {
  return JSON.parse(localStorage.getItem(`${name}:${project.file}`) ?? "[]");
}

function addClick(label) {
  if (editor.document) commands.addClick(label);
  scheduleDraw();
}

async function openVideo(name, transcode = false) {
  currentName = name;
  history.replaceState(null, "", `#${new URLSearchParams({ video: name })}`);
  renderVideos(project.videos, name, openVideo);
  document.querySelector("[aria-current]")?.parentElement.scrollIntoView({ block: "nearest" });
  player.pause();
  timeline.setDocument((editor.document = null));
  scheduleDraw();
  showOverlay("Loading", name, "loading");
  const showError = (error) => {
    if (name !== currentName) return;
    if (editor.document) showNotice(error.message, true);
    else showOverlay("This video cannot be opened", error.message, "failed");
  };
  try {
    const media = await getJson("media", { video: name, transcode });
    await saveQueue.waitUntilSaved();
    const content = await getJson("annotations", { video: name });
    if (name !== currentName) return;
    if (!documents.has(name)) documents.set(name, new VideoDocument(name, media.duration, saveQueue));
    documents.get(name).setLabels(content);
    const isTranscoded = media.chunk_seconds !== null;
    player.onerror = () => (isTranscoded ? showError(new Error("this browser cannot play H.264")) : openVideo(name, true));
    // A browser that lacks the video's codec may still load its audio.
    player.onloadeddata = () => name === currentName && (player.videoWidth ? showVideo(media.fps, isTranscoded) : player.onerror());
    if (isTranscoded) await streamChunks(player, name, media, showError);
    else player.src = buildUrl("media/content", { video: name });
  } catch (error) {
    showError(error);
  }
}

function showVideo(fps, isTranscoded) {
  player.onloadeddata = null;
  Object.assign(editor, { document: documents.get(currentName), fps });
  startPlayedRange(0);
  const loadImages = isTranscoded ? createServerLoader(currentName) : createPlayerLoader(player.src);
  timeline.setDocument(editor.document, new Thumbnails(loadImages, player.videoWidth / player.videoHeight, scheduleDraw));
  getElement("overlay").hidden = true;
  if (!labels.length) showNotice("Add a label on the right. Then play, and press its key once during each action.");
  scheduleDraw();
  loadPredictions();
}

async function loadPredictions() {
  const videoDocument = editor.document;
  if (!videoDocument || !project.model) return;
  try {
    const segments = await getJson("predictions", { video: videoDocument.name });
    for (const segment of segments) segment.label = resolveLabel(segment.label);
    videoDocument.setPredictions(segments);
    setLabels([...labels, ...segments.map(({ label }) => label)]);
  } catch (error) {
    showNotice(`No predictions: ${error.message}`, true);
  }
}

// Polls for the edits of other tabs and of the file, and the progress of training.
async function refreshProject() {
  const [previous, { editCount }, videoDocument] = [project, saveQueue, editor.document];
  if (!saveQueue.isEmpty) return;
  const body = await getJson("project", { revision: project.revision });
  const content = body.videos && videoDocument && (await getJson("annotations", { video: videoDocument.name }));
  if (saveQueue.editCount !== editCount) return; // The responses predate an edit.
  if (project.file && body.file !== project.file) return location.reload();
  saveQueue.file = body.file;
  project = { ...project, ...body };
  renderTraining(project.training);
  if (project.training.state === "failed" && previous.training.state === "running") showNotice(project.training.message, true);
  if (project.model !== previous.model) loadPredictions();
  if (!body.videos) return;
  if (content) videoDocument.setLabels(content);
  Object.assign(getElement("file"), { textContent: project.output, title: project.file });
  setLabels([...readStoredList("labels"), ...project.labels.map(([label]) => label)]);
  renderVideos(project.videos, currentName, openVideo);
  if (!project.videos.length) showOverlay("No videos", `Put video files into ${project.directory}, and start tvdeploy annotate again.`);
  else if (currentName === null) {
    const name = new URLSearchParams(location.hash.slice(1)).get("video");
    openVideo((project.videos.find((video) => video.name === name) ?? project.videos[0]).name);
  }
}

addEventListener("keydown", (event) => {
  if (event.target.matches("input")) return void (event.key === "Escape" && event.target.blur());
  const key = getKeyName(event);
  if (event.target.matches("button") && [" ", "Enter"].includes(key)) return;
  const label = key.length === 1 && !event.repeat ? labels[LABEL_KEYS.indexOf(key)] : undefined;
  const runCommand = label === undefined ? keyFunctions[key]?.[1] : () => addClick(label);
  if (!runCommand || !(editor.document || ["ArrowUp", "ArrowDown"].includes(key))) return;
  event.preventDefault();
  if (!(event.repeat && SINGLE_PRESS_KEYS.includes(key))) runCommand();
  scheduleDraw();
});
// After a mouse click, Space and Enter keep their meaning for the video.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
for (const name of ["play", "pause", "seeking", "seeked", "waiting", "ratechange"]) player.addEventListener(name, scheduleDraw);
player.onended = () => {
  // Playing on from a click to the end reviews the rest.
  const { annotations = [], duration } = editor.document ?? {};
  if (editor.hasClickedInPlayback && annotations.some(({ start }) => start >= editor.playedFrom)) {
    editor.document.applyEdit({ review: [[editor.playedFrom, duration]] });
  }
  scheduleDraw();
};
player.onplay = () => roundTime(player.currentTime) < editor.playedFrom && startPlayedRange(player.currentTime);
getElement("play").onclick = () => editor.document && keyFunctions[" "][1]();
getElement("new-label").onsubmit = (event) => {
  event.preventDefault();
  const input = event.target.elements.label;
  const name = validateLabel(input.value);
  if (name) setLabels([...labels, name]);
  input.value = "";
  input.blur();
};
getElement("train").onclick = async () => {
  await saveQueue.waitUntilSaved();
  await postJson("train").then(refreshProject, (error) => showNotice(error.message, true));
};
renderKeys(commands.bindings);

while (true) {
  await refreshProject().catch((error) => {
    if (editor.document) showNotice(error.message, true);
    else showOverlay("The labels cannot be loaded", error.message, "failed");
  });
  await sleep(POLL_MILLISECONDS);
}
