// The pages of real runs and histories.

import assert from "node:assert/strict";
import { resolve } from "node:path";
import { test } from "node:test";
import {
  CONTEXT_PINK,
  findPixel,
  getPixel,
  getStatus,
  getText,
  listDrawnTexts,
  listRows,
  openPage,
  runSeedfall,
  WITNESS_RED,
  writeHistory,
} from "./support.js";

/** @import { Operation } from "./support.js" */

const MARKUP = `</script><script>alert("x")</script><!--<script><img src=x onerror='alert(1)'> \\ &amp; \u2028é`;

test("a failing run opens at its witness, and can be zoomed, filtered and clicked", async () => {
  const scenario = ["bank-chaos", "--mutation", "read-ignores-pending-lock", "--set", "checkers=bank-total"];
  const [{ seed }] = runSeedfall(["sweep", ...scenario, "--seeds", "20", "--no-shrink"], 1).failures;
  const result = runSeedfall(["replay", ...scenario, "--seed", seed, "--html", "page.html"], 1);
  await openPage("run", async (page) => {
    assert.equal(await getText(page, "witness-summary"), result.summary);
    const initial = await getStatus(page);
    assert.ok(initial.from < result.at_seconds && result.at_seconds < initial.to);
    assert.ok(initial.visibleCount < initial.totalCount / 2);

    const tag = (await listDrawnTexts(page)).find(({ text }) => text.startsWith("blamed: op"));
    assert.ok(tag);
    await page.locator("#lanes").click({ position: { x: tag.x + tag.width / 2, y: tag.y + 18 } });
    assert.match(await getText(page, "selection-text"), /^op \d+: .* → ok/);

    const status = await getText(page, "status");
    await page.mouse.wheel(0, -400);
    await page.waitForFunction((old) => document.getElementById("status")?.textContent !== old, status);
    assert.ok((await getStatus(page)).visibleCount < initial.visibleCount);
    await page.getByText("Show all").click();
    const full = await getStatus(page);
    assert.ok(full.from === 0 && full.visibleCount > initial.visibleCount);
    await page.getByRole("checkbox", { name: "messages" }).uncheck();
    assert.ok((await getStatus(page)).visibleCount < full.visibleCount);

    await page.getByLabel("Filter").fill("LEADS group");
    assert.match(await getText(page, "events-title"), /^Matches: [1-9]/);
    await page.locator("#event-marks .mark").first().click();
    assert.match(await getText(page, "selection-text"), /^leads group \d+$/);
    await page.getByText("Go to witness").click();
    assert.equal((await getStatus(page)).from, initial.from);
  });
});

test("in a small window no row is cut off, and the cause is visible without scrolling", async () => {
  runSeedfall(["replay", resolve("../../seeds/append-acked-without-sync.json"), "--html", "page.html"], 1);
  const viewport = { width: 1024, height: 700 };
  /** @type {Parameters<typeof openPage>[1]} */
  const checkLayout = async (page) => {
    for (const cause of ["power-loss on", "unsynced bytes"]) {
      const box = await page.locator("#cause-marks .mark", { hasText: cause }).first().boundingBox();
      assert.ok(box && box.y + box.height <= viewport.height, cause);
    }
    for (const tab of ["witness", "events"]) {
      await page.locator(`#${tab}-tab`).click();
      const overflows = await page
        .locator(`#${tab} .mark`)
        .evaluateAll((rows) => rows.map((row) => row.scrollWidth > row.clientWidth));
      assert.ok(overflows.length > 5 && !overflows.includes(true));
    }
  };
  await openPage("small", checkLayout, viewport);
});

test("a run of 100,000 events is drawn whole, with no element for each", async (context) => {
  const args = ["replay", "token-ring", "--seed", "1", "--set", "duration=22s", "--html", "page.html"];
  assert.ok(runSeedfall(args, 0).events > 100_000);
  await openPage("large", async (page) => {
    const loadTime = await page.evaluate(() => performance.getEntriesByType("navigation")[0]?.duration);
    context.diagnostic(`loaded and drawn in ${loadTime?.toFixed()} ms`);
    assert.ok((await getStatus(page)).totalCount > 100_000);
    assert.ok((await page.locator("*").count()) < 1000);
    assert.equal(await findPixel(page, WITNESS_RED), undefined);
    assert.ok(await page.locator("#witness").isHidden());
  });
});

test("markup and quotes in a history's values and name stay text", async () => {
  const name = `<img src=x onerror=alert(1)>"'.json`;
  writeHistory(name, [
    [0, "write", 1, 1],
    [0, "write", MARKUP, MARKUP],
    [1, "read", null, 1],
  ]);
  runSeedfall(["check", name, "--model", "cas-register", "--html", "page.html"], 1);
  await openPage("markup", async (page) => {
    assert.equal(await getText(page, "title"), name);
    await page.locator("#witness-marks .mark").nth(1).click();
    const text = await getText(page, "selection-text");
    for (const part of ["</script><script>alert(", "<!--<script><img src=x onerror='alert(1)'>", "&amp;", "é"]) {
      assert.ok(text.includes(part), text);
    }
    assert.deepEqual([await page.locator("script").count(), await page.locator("img").count()], [2, 0]);
  });
});

/** Writes the page of a stale read, during which a write of unknown outcome is open. */
function writeStaleReadPage() {
  writeHistory("stale.json", [
    [0, "write", 9, 9, "info"],
    [1, "write", 1, 1],
    [1, "write", 2, 2],
    [2, "read", null, 1],
  ]);
  runSeedfall(["check", "stale.json", "--model", "cas-register", "--html", "page.html"], 1);
}

test("an :info operation stays open to the end of the history", async () => {
  writeStaleReadPage();
  await openPage("info", async (page) => {
    await page.getByText("Show all").click();
    const lane = (await listDrawnTexts(page)).find(({ text }) => text === "process 0");
    const box = await page.locator("#lanes").boundingBox();
    assert.ok(lane && box);
    const x = box.width - 20;
    assert.notDeepEqual(await getPixel(page, x, lane.y - 5), await getPixel(page, x, lane.y - 20));
    await page.locator("#lanes").click({ position: { x, y: lane.y - 5 } });
    assert.match(await getText(page, "selection-text"), /write 9/);
    assert.match(await getText(page, "selection-heading"), /still open/);
  });
});

test("the blamed operation differs from its context, and the legend names both", async () => {
  writeStaleReadPage();
  await openPage("blamed", async (page) => {
    const texts = await listDrawnTexts(page);
    for (const [request, colour] of Object.entries({ read: WITNESS_RED, "write 2": CONTEXT_PINK })) {
      const label = texts.findLast(({ text }) => text.includes(request));
      assert.ok(label, request);
      assert.deepEqual(await getPixel(page, label.x - 3, label.y - 6), colour);
    }
    assert.match((await page.locator("#witness-marks .blamed").textContent()) ?? "", /read/);
    const legend = await page.locator("#legend li").allTextContents();
    assert.deepEqual(legend.slice(0, 4), ["blamed", "its context", "ok", "unknown, stays open"]);
  });
});

test("of several histories the invalid one opens, at a cycle far down among many processes", async () => {
  /** @type {Operation[]} */
  const valid = Array.from({ length: 300 }, (_, key) => [key, "txn", [["append", key, 1]], [["append", key, 1]]]);
  /** @type {(process: number, readKey: string, writtenKey: string) => Operation} */
  const createSkew = (process, readKey, writtenKey) => {
    const append = ["append", writtenKey, 1];
    return [process, "txn", [["r", readKey, null], append], [["r", readKey, []], append]];
  };
  const finalReads = ["x", "y"].map((key) => ["r", key, [1]]);
  writeHistory("valid.json", valid);
  writeHistory("skew.json", [
    ...valid,
    createSkew(300, "x", "y"),
    createSkew(301, "y", "x"),
    [302, "txn", finalReads, finalReads],
  ]);
  const options = ["--model", "list-append", "--level", "serializable", "--html", "page.html"];
  runSeedfall(["check", "valid.json", "skew.json", ...options], 1);
  await openPage("cycle", async (page) => {
    assert.equal(await getText(page, "witness-name"), "G2-item");
    assert.equal((await listRows(page, "witness-marks")).length, 2);
    assert.ok(await findPixel(page, WITNESS_RED));
    await page.getByLabel("witness lanes only").uncheck();
    await page.getByText("Go to witness").click();
    assert.ok((await getStatus(page)).from > 500 && (await findPixel(page, WITNESS_RED)));
    await page.getByLabel("History").selectOption({ index: 0 });
    assert.equal(await getText(page, "verdict"), "valid");
    assert.equal(await findPixel(page, WITNESS_RED), undefined);
  });
});
