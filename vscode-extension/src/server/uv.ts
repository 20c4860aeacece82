/** Fetches the one release of uv that is pinned here, as a wheel from the user's package index. */
import { createHash } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { unzipSync } from "fflate";

export const UV_VERSION = "0.13.15";
const DEFAULT_INDEX = "https://pypi.org/simple";

/** The wheel's platform tag and its SHA-256. The builds for Linux are static, so they run with any C library. */
const WHEELS: Partial<Record<string, [tag: string, sha256: string]>> = {
  "linux x64": ["musllinux_1_1_x86_64", "cbcd4a8fac06e9877de0351aca0dc0a5960cbf4fb56a4033cdc294ffa5e63a18"],
  "linux arm64": [
    "manylinux2014_aarch64.manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    "90cdd39dec3db716a6cfcc3b90747c380c47ec5b5996f3c68df472f58ec34e77",
  ],
  "darwin x64": ["macosx_10_12_x86_64", "c3ca48aa0e7c8a9af3af6317f4e9c7be139df337a0bb3c6259512cc650f18680"],
  "darwin arm64": ["macosx_11_0_arm64", "ad07db18d9b73584fdd080232756121175c8444f09a1c2198c5652f5ff28a796"],
  "win32 x64": ["win_amd64", "6183584b554ee33119f58fde4fb7b30bbabc31515a8b4f6bcc7933dc9810c97b"],
  "win32 arm64": ["win_arm64", "cc51dc81a84f4213d005ba6f81e024da00b7e9ef9730c7f839c357b65ab8f9f1"],
};

export function uvWheel(): { name: string; tag: string; sha256: string } {
  const machine = `${process.platform} ${process.arch}`;
  const [tag, sha256] = WHEELS[machine] ?? [];
  if (!tag || !sha256) throw new Error(`No build of uv is pinned for ${machine}.`);
  return { name: `uv-${UV_VERSION}-py3-none-${tag}.whl`, tag, sha256 };
}

/** Puts the program into `folder`, and gives its path. Nothing is unpacked unless the hash is right. */
export async function downloadUv(folder: string, signal: AbortSignal): Promise<string> {
  const { name, sha256 } = uvWheel();
  const { UV_DEFAULT_INDEX, UV_INDEX_URL, PIP_INDEX_URL } = process.env;
  const index = new URL(`${(UV_DEFAULT_INDEX || UV_INDEX_URL || PIP_INDEX_URL || DEFAULT_INDEX).replace(/\/$/, "")}/`);
  const page = await get(new URL("uv/", index), index, signal);
  const links = [...(await page.text()).matchAll(/href=["']([^"'#]+)/g)].map(([, link = ""]) => link);
  const link = links.find((each) => each.split("?")[0]?.endsWith(name));
  if (!link) throw new Error(`${index.host} does not have ${name}.`);

  const answer = await get(new URL(link.replaceAll("&amp;", "&"), page.url), index, signal);
  const wheel = new Uint8Array(await answer.arrayBuffer());
  if (createHash("sha256").update(wheel).digest("hex") !== sha256) {
    throw new Error(`The uv from ${index.host} does not have the expected SHA-256 hash, so it was not run.`);
  }
  const program = process.platform === "win32" ? "uv.exe" : "uv";
  const [bytes] = Object.values(unzipSync(wheel, { filter: (file) => file.name.endsWith(`/scripts/${program}`) }));
  if (!bytes) throw new Error(`${name} holds no ${program}.`);
  await writeFile(join(folder, program), bytes, { mode: 0o755 });
  return join(folder, program);
}

/** A login in the index's address goes to that host alone. `fetch` takes it only as a header. */
async function get(url: URL, index: URL, signal: AbortSignal): Promise<Response> {
  const login = Buffer.from(decodeURIComponent(`${index.username}:${index.password}`)).toString("base64");
  const headers = {
    accept: "text/html, */*;q=0.1",
    ...(index.username && url.origin === index.origin && { authorization: `Basic ${login}` }),
  };
  url.username = url.password = "";
  const answer = await fetch(url, { headers, signal }).catch((cause: unknown) => {
    throw new Error(`${url.host || url.href} could not be reached.`, { cause });
  });
  if (!answer.ok) throw new Error(`${url.href} answered ${answer.status}.`);
  return answer;
}
