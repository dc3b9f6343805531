// The HTML reports in Chromium.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { binaryPath, browser, collectErrors, repositoryRoot, tempDirectory } from "./support.js";

/** Writes the report of a command, and opens it. @param {string[]} args */
async function openReport(...args) {
  const file = join(tempDirectory.path, "report.html");
  const page = await browser.newPage();
  execFileSync(binaryPath, [...args, "--offline", "--tz", "UTC", "--output", file]);
  const errors = collectErrors(page, `file://${file}`);
  await page.goto(`file://${file}`);
  return { page, errors };
}

test("a recorded job has charts for each node, with its limits", async () => {
  const { page, errors } = await openReport("job", "2", "--store", join(repositoryRoot, "tests/data/store-format-1"));
  assert.deepEqual(await page.locator("option").allTextContents(), ["All nodes", "cn01", "cn02", "cn03"]);
  await page.selectOption("select", "cn02");
  const memory = page.locator("figure", { hasText: "Memory" });
  await memory.locator("svg").hover();
  assert.match((await memory.locator("figcaption").textContent()) ?? "", /cn02: \d+ MiB.*limit 1 GiB/);
  await page.mouse.down();
  await memory.locator("svg").hover({ position: { x: 200, y: 50 } });
  await page.mouse.up();
  assert.ok(await page.getByText("Zoom out").isVisible());
  assert.deepEqual(errors, []);
});

test("markup in a name is escaped in a table and in a chart", async () => {
  const name = "</script><img src=x onerror=alert(1)>";
  const rows = ["a", name].map((account, id) => `${id}|${account}|2025-03-09T00:00:00|2025-03-11T00:00:00|4\n`);
  writeFileSync(join(tempDirectory.path, "jobs.txt"), ["JobID|Account|Start|End|AllocCPUS\n", ...rows].join(""));
  const { page, errors } = await openReport("usage", "--from", join(tempDirectory.path, "jobs.txt"));
  assert.ok((await page.locator("figcaption").first().textContent())?.includes(name));
  assert.equal(await page.locator("path.data").count(), 2);
  assert.equal(await page.locator("img").count(), 0);
  assert.deepEqual(errors, []);
});
