// The zoomable timeline: a ruler, thumbnails, the reviewed ranges and a track per label.

const GUTTER_PIXELS = 96;
const RIGHT_MARGIN = 12;
const RULER_HEIGHT = 22;
const THUMBNAIL_HEIGHT = 44;
const REVIEWED_TOP = RULER_HEIGHT + THUMBNAIL_HEIGHT;
const TRACKS_TOP = REVIEWED_TOP + 20;
const TRACK_HEIGHT = 24;
const MIN_TRACK_COUNT = 3;
const HIT_PIXELS = 6;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 14400];

export function getLabelColor(index) {
  return `oklch(0.78 0.14 ${(250 + index * 137.5) % 360})`;
}

export function formatTime(seconds, decimals = 2) {
  const rounded = Number(seconds.toFixed(decimals));
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0")}`;
}

export class Timeline {
  #start = 0;
  #seconds = 1;
  #document = null;
  #thumbnails = null;
  #labels = [];
  #time = 0;
  #width = 1;

  constructor(canvas, { onSeek, onUpdate }) {
    this.canvas = canvas;
    canvas.onpointerdown = (event) => {
      if (!this.#document) return;
      canvas.setPointerCapture(event.pointerId);
      this.#document.selection = this.#findSpan(event.offsetX, event.offsetY) ?? this.#document.selection;
      onSeek(this.#toTime(event.offsetX));
    };
    canvas.onpointermove = (event) => event.buttons && onSeek(this.#toTime(event.offsetX));
    canvas.onwheel = (event) => {
      if (!this.#document || event.offsetX < GUTTER_PIXELS) return;
      event.preventDefault();
      this.#start += (event.deltaX / this.#width) * this.#seconds;
      this.zoomView(Math.exp(-event.deltaY / 400), this.#toTime(event.offsetX));
      onUpdate();
    };
    new ResizeObserver(onUpdate).observe(canvas.parentElement);
  }

  setDocument(videoDocument, thumbnails = null) {
    this.#thumbnails = thumbnails;
    this.#document = videoDocument;
    this.#start = this.#time = 0;
    this.#seconds = videoDocument?.duration ?? 1;
  }

  zoomView(factor, anchor = this.#time) {
    const { duration } = this.#document;
    const seconds = Math.min(Math.max(this.#seconds / factor, 1), duration);
    this.#setView(anchor - ((anchor - this.#start) * seconds) / this.#seconds, seconds);
  }

  drawTimeline(labels, time) {
    const isHidden = time < this.#start || time > this.#start + this.#seconds;
    if (this.#document && time !== this.#time && isHidden) this.#setView(time - this.#seconds / 10, this.#seconds);
    [this.#labels, this.#time] = [labels, time];
    const height = TRACKS_TOP + TRACK_HEIGHT * Math.max(labels.length, MIN_TRACK_COUNT) + 8;
    this.canvas.style.height = `${height}px`;
    this.#width = this.canvas.clientWidth - GUTTER_PIXELS - RIGHT_MARGIN;
    this.canvas.width = this.canvas.clientWidth * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    if (!this.#document) return;
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
    this.#drawRuler(context, height);
    this.#drawThumbnails(context);
    this.#drawSpans(context);
    context.clearRect(0, 0, GUTTER_PIXELS - 5, height);
    context.fillStyle = "#939cb0";
    context.fillText("Reviewed", 12, REVIEWED_TOP + 11);
    labels.forEach((label, index) => {
      context.fillStyle = getLabelColor(index);
      const text = label.length > 13 ? `${label.slice(0, 12)}…` : label;
      context.fillText(text, 12, TRACKS_TOP + (index + 0.5) * TRACK_HEIGHT, GUTTER_PIXELS - 18);
    });
    context.fillStyle = "#fff";
    if (!isHidden) context.fillRect(this.#toX(time) - 1, 0, 2, height);
  }

  #setView(start, seconds) {
    this.#seconds = seconds;
    this.#start = Math.max(Math.min(start, this.#document.duration - seconds), 0);
  }

  #toX(time) {
    return GUTTER_PIXELS + ((time - this.#start) / this.#seconds) * this.#width;
  }

  #toTime(x) {
    return this.#start + ((x - GUTTER_PIXELS) / this.#width) * this.#seconds;
  }

  #findSpan(x, y) {
    const label = this.#labels[Math.floor((y - TRACKS_TOP) / TRACK_HEIGHT)];
    return [...this.#document.annotations, ...this.#document.predictions].find(
      (span) => span.label === label && x > this.#toX(span.start) - HIT_PIXELS && x < this.#toX(span.end) + HIT_PIXELS,
    );
  }

  #drawRuler(context, height) {
    const step = TICK_SECONDS.find((seconds) => (seconds / this.#seconds) * this.#width > 70) ?? this.#seconds / 8;
    for (let index = Math.ceil(this.#start / step); index * step <= this.#start + this.#seconds; index++) {
      context.fillStyle = "#222836";
      context.fillRect(this.#toX(index * step), 4, 1, height);
      context.fillStyle = "#939cb0";
      context.fillText(formatTime(index * step, step < 1 ? 1 : 0), this.#toX(index * step) + 4, 12);
    }
  }

  #drawThumbnails(context) {
    const imageWidth = THUMBNAIL_HEIGHT * this.#thumbnails.aspectRatio;
    const step = (imageWidth / this.#width) * this.#seconds;
    const first = Math.floor(this.#start / step);
    const count = Math.min(Math.ceil(this.#width / imageWidth) + 1, Math.ceil(this.#document.duration / step) - first);
    this.#thumbnails.getImages(step, first, count).forEach((image, offset) => {
      if (image) context.drawImage(image, this.#toX((first + offset) * step), RULER_HEIGHT, imageWidth - 1, THUMBNAIL_HEIGHT);
    });
    context.clearRect(GUTTER_PIXELS + this.#width, RULER_HEIGHT, RIGHT_MARGIN, THUMBNAIL_HEIGHT);
  }

  #drawSpans(context) {
    const { annotations, predictions, reviewed, selection } = this.#document;
    context.fillStyle = "#2a3040";
    context.fillRect(GUTTER_PIXELS, REVIEWED_TOP + 8, this.#width, 6);
    context.fillStyle = "#3ecf8e";
    for (const [start, end] of reviewed) {
      context.fillRect(this.#toX(start), REVIEWED_TOP + 8, this.#toX(end) - this.#toX(start) + 0.5, 6);
    }
    const isVisible = (span) => span.end >= this.#start && span.start <= this.#start + this.#seconds;
    for (const [label, spans] of Map.groupBy(predictions.filter(isVisible), (span) => span.label)) {
      context.setLineDash([4, 3]);
      context.fillStyle = context.strokeStyle = getLabelColor(this.#labels.indexOf(label));
      this.#traceSpans(context, spans);
      context.stroke();
      context.globalAlpha = 0.25;
      context.fill();
      context.globalAlpha = 1;
    }
    for (const [label, spans] of Map.groupBy(annotations.filter(isVisible), (span) => span.label)) {
      context.fillStyle = getLabelColor(this.#labels.indexOf(label));
      this.#traceSpans(context, spans);
      context.fill();
    }
    context.setLineDash([]);
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 2 });
    this.#traceSpans(context, selection ? [selection] : []);
    context.stroke();
  }

  // A click is a diamond, and a segment a bar.
  #traceSpans(context, spans) {
    context.beginPath();
    for (const { start, end, label } of spans) {
      const [x, y] = [this.#toX(start), TRACKS_TOP + (this.#labels.indexOf(label) + 0.5) * TRACK_HEIGHT];
      if (start < end) {
        context.roundRect(x, y - 8, Math.max(this.#toX(end) - x, 2), 16, 4);
        continue;
      }
      context.moveTo(x, y - 7);
      for (const [dx, dy] of [[5, 0], [0, 7], [-5, 0]]) context.lineTo(x + dx, y + dy);
      context.closePath();
    }
  }
}
