// Fixtures of the browser tests. They run $JOBMETER_BINARY, by default the binary of `cargo build`.

import { execFileSync } from "node:child_process";
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { env } from "node:process";
import { after } from "node:test";

import { chromium } from "playwright-core";

export const repositoryRoot = resolve(import.meta.dirname, "../..");
export const binaryPath = resolve(repositoryRoot, env.JOBMETER_BINARY ?? "target/debug/jobmeter");
export const tempDirectory = mkdtempDisposableSync(join(tmpdir(), "jobmeter-"));
const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
export const browser = await chromium.launch({ executablePath });
after(() => browser.close().then(tempDirectory.remove));

/**
 * Returns an array that receives the errors and dialogs of `page`, and its requests outside `allowedUrlPrefix`.
 * @param {import("playwright-core").Page} page
 * @param {string} allowedUrlPrefix
 */
export function collectErrors(page, allowedUrlPrefix) {
  const errors = /** @type {string[]} */ ([]);
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("dialog", (dialog) => errors.push(dialog.message()));
  page.on("request", (request) => {
    if (!request.url().startsWith(allowedUrlPrefix)) errors.push(request.url());
  });
  return errors;
}
