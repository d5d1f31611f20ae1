// Opens the pages that `seedfall` writes in headless Chromium.
//
// SEEDFALL names the binary, CHROMIUM the browser, and SCREENSHOTS a directory for an image of each page.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @import { Page } from "playwright-core" */
/** @typedef {{ text: string, x: number, y: number, width: number }} DrawnText */

/** A test waits for conditions and never for a duration, so this only ends one that is broken. */
const TIMEOUT_MS = 300_000;
export const WITNESS_RED = [220, 38, 38];
export const CONTEXT_PINK = [254, 226, 226];

const binary = resolve(process.env.SEEDFALL ?? "../../target/debug/seedfall");
const directory = mkdtempSync(join(tmpdir(), "seedfall-"));
const pagePath = join(directory, "page.html");
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  timeout: TIMEOUT_MS,
});
after(async () => {
  await browser.close();
  rmSync(directory, { recursive: true });
});

/** @type {(args: string[], exitCode: number) => any} Returns the command's JSON output. */
export function runSeedfall(args, exitCode) {
  const { status, stdout, stderr } = spawnSync(binary, [...args, "--json"], { cwd: directory, encoding: "utf8" });
  assert.equal(status, exitCode, stderr);
  return JSON.parse(stdout);
}

/** @typedef {[process: number, f: string, input: unknown, output: unknown, type?: string]} Operation */

/** @type {(name: string, operations: Operation[]) => void} */
export function writeHistory(name, operations) {
  const entries = operations.flatMap(([process, f, input, output, type = "ok"]) => [
    { process, type: "invoke", f, value: input },
    { process, type, f, value: output },
  ]);
  writeFileSync(join(directory, name), JSON.stringify(entries));
}

/**
 * Writes the page of a run with these lanes and marks.
 * @type {(lanes: string[], marks: Row[], witness?: Partial<Witness>) => void}
 */
export function writeTimelinePage(lanes, marks, witness) {
  writeHistory("template.json", [[0, "write", 1, 1]]);
  runSeedfall(["check", "template.json", "--model", "cas-register", "--html", pagePath], 0);
  /** @type {Witness} */
  const emptyWitness = {
    ...{ name: "name", summary: "summary", time: null, blamed: null },
    ...{ lines: [], lanes: [], marks: [], excerpt: [], causes: [], edges: [] },
  };
  const witnesses = witness ? [{ ...emptyWitness, ...witness }] : [];
  /** @type {Timeline} */
  const timeline = { title: "", verdict: "", subtitle: "", note: null, axis: "microseconds", lanes, marks, witnesses };
  const html = readFileSync(pagePath, "utf8");
  writeFileSync(pagePath, html.replace(/(?<=type="application\/json">)[^<]*/, JSON.stringify([timeline])));
}

/** Runs in the page. It keeps the texts of the latest drawing of the lanes in `drawnTexts`. */
function recordCanvasText() {
  const { prototype } = CanvasRenderingContext2D;
  const { fillText, scale } = prototype;
  /** @type {DrawnText[]} */
  const drawnTexts = [];
  Object.assign(window, { drawnTexts });
  // Each drawing begins by setting the scale.
  prototype.scale = function (x, y) {
    if (this.canvas.id === "lanes") drawnTexts.length = 0;
    scale.call(this, x, y);
  };
  prototype.fillText = function (text, x, y, maxWidth) {
    if (this.canvas.id === "lanes") drawnTexts.push({ text, x, y, width: this.measureText(text).width });
    fillText.call(this, text, x, y, maxWidth);
  };
}

/**
 * Passes the page that was last written to `usePage`. Any error, dialog or request fails the test.
 * @type {(name: string, usePage: (page: Page) => Promise<void>, viewport?: { width: number, height: number }) => Promise<void>}
 */
export async function openPage(name, usePage, viewport = { width: 1400, height: 760 }) {
  const page = await browser.newPage({ viewport, offline: true });
  page.setDefaultTimeout(TIMEOUT_MS);
  const url = pathToFileURL(pagePath).href;
  /** @type {string[]} */
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("request", (request) => request.url() !== url && errors.push(request.url()));
  page.on("dialog", (dialog) => dialog.dismiss().then(() => errors.push("a dialog")));
  await page.addInitScript(recordCanvasText);
  await page.goto(url);
  assert.deepEqual(errors, []);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
  await usePage(page);
  assert.deepEqual(errors, []);
  await page.close();
}

/** @param {Page} page */
export function waitForRedraw(page) {
  return page.evaluate(() => new Promise(requestAnimationFrame));
}

/** @type {(page: Page, id: string) => Promise<string>} */
export async function getText(page, id) {
  await waitForRedraw(page);
  return (await page.locator(`#${id}`).textContent()) ?? "";
}

/** @type {(page: Page, id: string) => Promise<string[]>} Returns the text of each row of a list. */
export async function listRows(page, id) {
  await waitForRedraw(page);
  return page.locator(`#${id} .mark`).allTextContents();
}

/** @type {(page: Page) => Promise<DrawnText[]>} */
export async function listDrawnTexts(page) {
  await waitForRedraw(page);
  return page.evaluate(() => Reflect.get(window, "drawnTexts"));
}

/** @type {(page: Page) => Promise<{ from: number, to: number, visibleCount: number, totalCount: number }>} */
export async function getStatus(page) {
  const numbers = (await getText(page, "status")).replaceAll(",", "").match(/[\d.]+/g) ?? [];
  const [from = 0, to = 0, visibleCount = 0, totalCount = 0] = numbers.map(Number);
  return { from, to, visibleCount, totalCount };
}

/** @type {(page: Page, colour: number[]) => Promise<{ x: number, y: number } | undefined>} Searches the lanes. */
export async function findPixel(page, colour) {
  await waitForRedraw(page);
  return page.locator("#lanes").evaluate((/** @type {HTMLCanvasElement} */ canvas, expected) => {
    const pixels = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    for (let offset = 0; offset < pixels.length; offset += 4) {
      const point = { x: (offset / 4) % canvas.width, y: Math.floor(offset / 4 / canvas.width) };
      if (point.x > 110 && expected.every((channel, index) => pixels[offset + index] === channel)) return point;
    }
    return undefined;
  }, colour);
}

/** @type {(page: Page, x: number, y: number) => Promise<number[]>} Returns the RGB colour of a pixel of the lanes. */
export function getPixel(page, x, y) {
  /** @type {(canvas: HTMLCanvasElement, point: { x: number, y: number }) => number[]} */
  const read = (canvas, { x, y }) => [...(canvas.getContext("2d")?.getImageData(x, y, 1, 1).data ?? [])].slice(0, 3);
  return page.locator("#lanes").evaluate(read, { x, y });
}
