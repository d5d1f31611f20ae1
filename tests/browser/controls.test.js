// The page's controls and drawing, on handwritten timelines.

import assert from "node:assert/strict";
import { test } from "node:test";
import { getStatus, getText, listDrawnTexts, listRows, openPage, waitForRedraw, writeTimelinePage } from "./support.js";

/** @import { Page } from "playwright-core" */

const LANES = ["server-0", "server-1", "server-2"];

/** Writes a run of 60 s in which, every 4 ms, one of the servers logs a line and sends a message to the next. */
function writeLongRun() {
  /** @type {(_: unknown, index: number) => Row[]} */
  const createMarks = (_, index) => [
    ["log", index % 3, index * 4000, 0, null, `append ${index} logged`],
    ["message", index % 3, index * 4000, 1000, (index + 1) % 3, `append ${index} sent`],
  ];
  writeTimelinePage(LANES, Array.from({ length: 15_000 }, createMarks).flat());
}

/** @type {(page: Page, key: string, count: number) => Promise<void>} */
async function pressRepeatedly(page, key, count) {
  for (let index = 0; index < count; index++) await page.keyboard.press(key);
}

test("a filter lists the matches in view, in pages", async () => {
  writeLongRun();
  await openPage("filter", async (page) => {
    await pressRepeatedly(page, "+", 6);
    await page.getByLabel("Filter").fill("logged");
    const { from, to, visibleCount } = await getStatus(page);
    assert.ok(from > 29 && to < 31);
    assert.equal(await getText(page, "events-title"), `Matches: ${visibleCount} in view, 15,000 in all`);
    const rows = await listRows(page, "event-marks");
    for (const _ of [2, 3]) {
      await page.getByRole("button", { name: "Next" }).click();
      rows.push(...(await listRows(page, "event-marks")));
    }
    assert.equal(new Set(rows).size, visibleCount);
    assert.ok(rows.every((row) => from <= Number.parseFloat(row) && Number.parseFloat(row) <= to));
    await page.getByRole("button", { name: "Previous" }).click();
    assert.deepEqual(await listRows(page, "event-marks"), rows.slice(100, 200));
  });
});

test("a filter can be limited to one node and one kind", async () => {
  writeLongRun();
  await openPage("node-and-kind", async (page) => {
    await page.getByLabel("Only this node").selectOption("server-1");
    assert.match(await getText(page, "events-title"), /15,000 in all$/);
    await page.getByLabel("Only this kind").selectOption("logs");
    assert.match(await getText(page, "events-title"), / 5,000 in all$/);
    assert.ok((await listRows(page, "event-marks")).every((row) => /s server-1 append \d+ logged$/.test(row)));
  });
});

test("simultaneous events get a count that opens, and only the excerpt's is captioned", async () => {
  /** @type {Row[]} */
  const marks = [
    ["log", 0, 0, 0, null, "boots"],
    ["message", 0, 1000, 200, 1, "Prewrite key 1"],
    ["message", 0, 1000, 200, 1, "Prewrite key 2"],
    ["damage", 1, 3000, 0, null, "loses write A"],
    ["damage", 1, 3000, 0, null, "loses write B"],
    ["damage", 1, 3000, 0, null, "loses write C"],
  ];
  writeTimelinePage(LANES, marks, { time: 5000, excerpt: [4] });
  await openPage("simultaneous", async (page) => {
    const texts = await listDrawnTexts(page);
    const captions = texts.map(({ text }) => text).filter((text) => /^(loses|Prewrite)/.test(text));
    assert.deepEqual(captions, ["loses write B"]);
    for (const [count, members] of Object.entries({ "×2": marks.slice(1, 3), "×3": marks.slice(3) })) {
      const label = texts.find(({ text }) => text === count);
      assert.ok(label, count);
      await page.locator("#lanes").click({ position: label });
      const rows = await listRows(page, "selection-marks");
      assert.equal(rows.length, members.length);
      assert.ok(members.every((member, index) => rows[index]?.endsWith(member[5])));
    }
  });
});

test("zooming keeps the selection in view", async () => {
  writeLongRun();
  await openPage("zoom", async (page) => {
    await page.locator("#event-marks .mark").nth(50).click();
    const time = Number.parseFloat((await getText(page, "selection-heading")).split(", ")[1] ?? "");
    await pressRepeatedly(page, "+", 12);
    const { from, to } = await getStatus(page);
    assert.ok(from <= time && time <= to && to - from < 0.1);
  });
});

test("a row keeps the keyboard focus after Enter, and when the list changes", async () => {
  writeLongRun();
  await openPage("focus", async (page) => {
    await page.locator("#event-marks .mark").nth(5).focus();
    const getFocusedText = () => page.evaluate(() => document.activeElement?.textContent);
    const text = await getFocusedText();
    for (const key of ["Enter", "+"]) {
      await page.keyboard.press(key);
      await waitForRedraw(page);
      assert.equal(await getFocusedText(), text);
    }
    assert.equal(await getText(page, "selection-text"), "append 2 sent");
  });
});

test("with witness lanes only, that node's messages to and from hidden lanes remain", async () => {
  /** @type {Row[]} */
  const marks = [
    ["message", 1, 0, 500, 0, "Incoming"],
    ["message", 0, 2000, 500, 2, "Outgoing"],
    ["message", 1, 4000, 500, 2, "Unrelated"],
  ];
  writeTimelinePage(LANES, marks, { time: 6000, lanes: [0] });
  await openPage("witness-lanes", async (page) => {
    await page.getByLabel("witness lanes only").check();
    const texts = (await listDrawnTexts(page)).map(({ text }) => text);
    const isDrawn = ["Incoming", "Outgoing", "other nodes", "Unrelated", "server-1"].map((it) => texts.includes(it));
    assert.deepEqual(isDrawn, [true, true, true, false, false]);
    assert.equal((await listRows(page, "event-marks")).length, 2);
  });
});

test("no axis label is clipped, at any position of the view", async () => {
  writeLongRun();
  await openPage("axis", async (page) => {
    await pressRepeatedly(page, "+", 6);
    const width = (await page.locator("#lanes").boundingBox())?.width ?? 0;
    for (let step = 0; step < 8; step++) {
      const labels = (await listDrawnTexts(page)).filter(({ text }) => /^[\d.]+s$/.test(text));
      assert.ok(labels.length > 2 && labels.every((label) => label.x >= 104 && label.x + label.width <= width));
      await page.keyboard.press("ArrowRight");
    }
  });
});
