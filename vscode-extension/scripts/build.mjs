// Bundles the extension and its pages into dist/extension/, the folder that becomes the .vsix.
import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";

await rm("dist/extension", { recursive: true, force: true });
const shared = { bundle: true, minify: true, keepNames: true, metafile: true, outdir: "dist/extension/dist" };
const results = await Promise.all([
  build({ ...shared, entryPoints: ["src/extension.ts"], platform: "node", target: "node20", external: ["vscode"] }),
  build({
    ...shared,
    entryPoints: ["thread", "comparison"].flatMap((page) => [`src/webview/${page}.ts`, `src/webview/${page}.css`]),
    target: "es2022",
    loader: { ".ttf": "file" },
  }),
]);

// The bundles hold other people's code, so their licences travel with them.
const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
const folders = new Set(inputs.flatMap((input) => /.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []));
const notices = [];
for (const folder of [...folders].sort()) {
  for (const name of (await readdir(folder)).filter((name) => /^licen[cs]e/i.test(name))) {
    notices.push(`=== ${folder.split("node_modules/").at(-1)} ===\n\n${await readFile(`${folder}/${name}`, "utf8")}`);
  }
}
await writeFile("dist/extension/ThirdPartyNotices.txt", notices.join("\n\n"));
