/** A package index that has uv, and a list of Pythons that has one, both on loopback. */
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { UV_VERSION, uvWheel } from "../../src/server/uv";
import { PYTHON } from "./stage";

/** Packs the checkout's own Python as uv's are packed, and prints its version. */
const PACK = `
import sys, tarfile
name = "python%d.%d" % sys.version_info[:2]
def needed(entry):
    return None if entry.name.endswith(("/site-packages", "/test", "/__pycache__", ".a")) else entry
with tarfile.open(sys.argv[1], "w:gz", compresslevel=1) as archive:
    for part in (f"bin/{name}", f"lib/{name}"):
        archive.add(f"{sys.base_prefix}/{part}", f"python/{part}", filter=needed)
print(*sys.version_info[:3])
`;

export class Mirror {
  /** The end of the name of a file that is served with a byte too many. */
  damaged?: string;
  readonly requests: string[] = [];
  private readonly folder = mkdtempSync(join(tmpdir(), "subagents-mirror-"));
  private readonly server = createServer(({ url = "" }, response) => {
    this.requests.push(url);
    const name = url.endsWith("/") ? "index.html" : (url.split("/").at(-1) ?? "");
    const extra = this.damaged && name.endsWith(this.damaged) ? "x" : "";
    response.end(Buffer.concat([readFileSync(join(this.folder, name)), Buffer.from(extra)]));
  });

  /** Gives the variables that lead to it. pip brings the real uv. */
  async start(): Promise<NodeJS.ProcessEnv> {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    const url = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
    const { name, tag } = uvWheel();
    const wanted = ["--platform", tag.split(".")[0] ?? "", `uv==${UV_VERSION}`];
    execFileSync(PYTHON, ["-m", "pip", "download", "-qq", "--no-deps", "--dest", this.folder, ...wanted]);
    writeFileSync(join(this.folder, "index.html"), `<a href="../../files/${name}#sha256=0">${name}</a>`);

    const archive = join(this.folder, "python.tar.gz");
    const version = execFileSync(PYTHON, ["-c", PACK, archive], { encoding: "utf8" }).split(" ").map(Number);
    const [major, minor, patch] = version;
    const family = process.arch === "x64" ? "x86_64" : "aarch64";
    const python = {
      ...{ name: "cpython", major, minor, patch, prerelease: "", variant: null },
      ...{ arch: { family, variant: null }, os: "linux", libc: "gnu" },
      url: `${url}/python.tar.gz`,
      sha256: createHash("sha256").update(readFileSync(archive)).digest("hex"),
    };
    const list = { [`cpython-${version.join(".")}-linux-${family}-gnu`]: python };
    writeFileSync(join(this.folder, "pythons.json"), JSON.stringify(list));
    return { UV_DEFAULT_INDEX: `${url}/simple`, UV_PYTHON_DOWNLOADS_JSON_URL: `${url}/pythons.json` };
  }

  stop(): void {
    this.server.close();
    rmSync(this.folder, { recursive: true });
  }
}
