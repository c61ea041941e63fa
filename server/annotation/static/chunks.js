// Plays a video that the server transcodes in chunks, starting at the playhead.

import { getBytes } from "./api.js";

const MIME_TYPE = 'video/mp4; codecs="avc1.42C028"';
const LOOKAHEAD_SECONDS = 6;
const RETAINED_SECONDS = 60; // On each side of the playhead.

function waitForEvent(target, ...names) {
  const controller = new AbortController();
  return new Promise((resolve) => {
    for (const name of names) target.addEventListener(name, resolve, { signal: controller.signal });
  }).finally(() => controller.abort());
}

function isBuffered({ buffered }, time) {
  return Array.from({ length: buffered.length }).some((_, index) => buffered.start(index) <= time && time <= buffered.end(index));
}

// Resolves when the player gets another source.
export async function streamChunks(player, name, { duration, fps, chunk_seconds: chunkSeconds }, onError) {
  const source = new MediaSource();
  const url = (player.src = URL.createObjectURL(source));
  await waitForEvent(source, "sourceopen");
  URL.revokeObjectURL(url);
  source.duration = duration;
  const buffer = source.addSourceBuffer(MIME_TYPE);
  const lastIndex = Math.floor((duration - 0.5 / fps) / chunkSeconds);
  const getIndex = (time) => Math.min(Math.floor(time / chunkSeconds), lastIndex);

  async function removeRange(start, end) {
    if (start >= Math.min(end, source.duration)) return;
    buffer.remove(start, end);
    await waitForEvent(buffer, "updateend");
  }

  while (player.src === url) {
    const time = player.currentTime;
    const stopIndex = getIndex(time + LOOKAHEAD_SECONDS * player.playbackRate) + 1;
    let index = getIndex(time);
    while (index < stopIndex && isBuffered(buffer, index * chunkSeconds + 0.5 / fps)) index++;
    if (index === stopIndex) {
      // Without this, playback would wait at the end for more data.
      if (index > lastIndex && source.readyState === "open") source.endOfStream();
      await waitForEvent(player, "timeupdate", "seeking", "emptied");
      continue;
    }
    const bytes = await getBytes("media/chunk", { video: name, index }).catch(onError);
    if (player.src !== url) return;
    if (!bytes) {
      await waitForEvent(player, "play", "seeking", "emptied");
      continue;
    }
    await removeRange(0, getIndex(time - RETAINED_SECONDS) * chunkSeconds);
    await removeRange((getIndex(time + RETAINED_SECONDS) + 1) * chunkSeconds, Infinity);
    buffer.timestampOffset = index * chunkSeconds;
    buffer.appendBuffer(bytes);
    await waitForEvent(buffer, "updateend");
  }
}
