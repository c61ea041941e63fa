// The timeline's thumbnails. Image `index` shows the time `(index + 0.5) * step`.

import { getJson } from "./api.js";

const MAX_CACHED_COUNT = 400;
const IMAGE_HEIGHT = 88;

// From a second player, which seeks faster than the server can read up to a time.
export function createPlayerLoader(url) {
  const video = Object.assign(document.createElement("video"), { muted: true, src: url });
  return async (step, index) => {
    await new Promise((onseeked, onerror) => Object.assign(video, { onseeked, onerror, currentTime: (index + 0.5) * step }));
    const image = new OffscreenCanvas(Math.round((IMAGE_HEIGHT * video.videoWidth) / video.videoHeight), IMAGE_HEIGHT);
    image.getContext("2d").drawImage(video, 0, 0, image.width, image.height);
    return [image];
  };
}

export function createServerLoader(video) {
  return async (step, first, count) => {
    const urls = await getJson("media/thumbnails", { video, step, first, count });
    const images = urls.map((src) => Object.assign(new Image(), { src }));
    await Promise.all(images.map((image) => image.decode()));
    return images;
  };
}

export class Thumbnails {
  #images = new Map();
  #isLoading = false;

  // `loadImages(step, first, count)` resolves to at most `count` images from index `first`.
  constructor(loadImages, aspectRatio, onUpdate) {
    Object.assign(this, { loadImages, aspectRatio, onUpdate });
  }

  // An image is undefined while it loads, and null if it is not available.
  getImages(step, first, count) {
    const images = Array.from({ length: count }, (_, offset) => this.#images.get(`${step}:${first + offset}`));
    const offset = images.indexOf(undefined);
    if (offset >= 0 && !this.#isLoading) this.#cacheImages(step, first + offset, count - offset);
    return images;
  }

  async #cacheImages(step, first, count) {
    this.#isLoading = true;
    const images = await this.loadImages(step, first, count).catch(() => []);
    (images.length ? images : Array(count).fill(null)).forEach((image, offset) => {
      if (this.#images.size >= MAX_CACHED_COUNT) this.#images.delete(this.#images.keys().next().value);
      this.#images.set(`${step}:${first + offset}`, image);
    });
    this.#isLoading = false;
    this.onUpdate();
  }
}
