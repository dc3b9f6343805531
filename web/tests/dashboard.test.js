// The dashboard in Chromium.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";

import { binaryPath, browser, collectErrors, tempDirectory } from "./support.js";

const MARKUP = "<img src=x onerror=alert(1)>\"'</script>";
const env = { PATH: "", TZ: "UTC", JOBMETER_STORE: join(tempDirectory.path, "store"), JOBMETER_CONFIG: "/dev/null" };
const rows = [1, 2, 3].flatMap((id) => {
  const name = id === 2 ? MARKUP : "relax";
  const day = `2025-03-0${id}`;
  const times = `COMPLETED|${day}T00:00:00|${day}T00:00:00|${day}T12:00:00|4`;
  return [`${id}|${name}|${name}|${name}|${times}|8G|06:00:00|`, `${id}.batch|batch|||${times}||06:00:00|1G`];
});
writeFileSync(join(tempDirectory.path, "jobs.txt"), ["JobID|JobName|User|Account|State|Submit|Start|End|AllocCPUS|ReqMem|TotalCPU|MaxRSS", ...rows].join("\n"));
execFileSync(binaryPath, ["import", join(tempDirectory.path, "jobs.txt")], { env, stdio: "ignore" });

/** Starts a server, and opens the URL that it prints. @param {import("playwright-core").BrowserContextOptions} options */
async function openDashboard(options = {}) {
  const server = spawn(binaryPath, ["serve"], { env });
  after(() => server.kill());
  const [loginUrl] = await once(createInterface(server.stdout), "line");
  const page = await browser.newPage(options);
  const { origin } = new URL(loginUrl);
  const errors = collectErrors(page, origin);
  await page.goto(loginUrl);
  return { page, errors, origin, server };
}

test("every view escapes markup and loads no external resource", async () => {
  const { page, errors, origin } = await openDashboard();
  assert.ok(!page.url().includes("token"));
  for (const path of ["/jobs", "/jobs/2", "/usage", "/waste?by=kind", "/advice", `/jobs?search=${encodeURIComponent(MARKUP)}`, `/jobs?since=${encodeURIComponent(MARKUP)}`]) {
    await page.goto(origin + path);
    assert.ok((await page.locator("main").innerText()).includes("<img src=x"), path);
    assert.equal(await page.locator("img").count(), 0, path);
  }
  assert.deepEqual(errors, []);
});

test("keyboard input searches and opens a job, and each view has its own URL", async () => {
  const { page, origin } = await openDashboard();
  await page.keyboard.type("/relax\n");
  await page.waitForURL(/search=relax/);
  assert.deepEqual(await page.locator("td a").allTextContents(), ["3", "1"]);
  for (let tabCount = 0; tabCount < 30 && (await page.locator("td a:focus").count()) === 0; tabCount++) await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.waitForURL(`${origin}/jobs/3`);
  assert.match(await page.locator("h1").innerText(), /Job 3\s+relax/);
});

test("the usage download has the date range of the form", async () => {
  const { page } = await openDashboard();
  await page.getByRole("link", { name: "Usage" }).click();
  await page.getByLabel("Since").fill("2025-03-03");
  await page.getByLabel("Until").fill("2025-03-03");
  await page.getByRole("button", { name: "Show" }).click();
  await page.waitForURL(/until=2025-03-03/);
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: "CSV" }).click()]);
  assert.equal(download.suggestedFilename(), "usage.csv");
  assert.match(readFileSync(await download.path(), "utf8"), /^period,[^\n]*\n2025-03-03,relax,2.0,0.25,[^\n]*\n$/);
});

test("no view overflows a narrow viewport in dark mode", async () => {
  const { page, origin } = await openDashboard({ viewport: { width: 360, height: 640 }, colorScheme: "dark" });
  for (const path of ["/running", "/jobs", "/jobs/2", "/usage", "/waste", "/advice"]) {
    await page.goto(origin + path);
    assert.deepEqual(await page.evaluate("[document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]"), [360, "rgb(20, 24, 29)"], path);
  }
});

test("the live view refreshes, and reports a failed refresh", async () => {
  const { page, origin, server } = await openDashboard();
  await page.goto(`${origin}/running`);
  await page.getByRole("link", { name: "JSON" }).focus();
  await page.waitForResponse(`${origin}/running`);
  server.kill();
  await page.getByText("these figures are old").waitFor();
  assert.equal(await page.locator(":focus").innerText(), "JSON");
});
