/** Suggests a scope, and reads the one that the user typed. The server judges the globs. */
import { posix } from "node:path";

export interface Place {
  /** Relative to the workspace folder, with `/`. Empty for the folder itself. */
  path: string;
  isFolder: boolean;
  /** The user pointed at it, rather than just having it open. */
  chosen: boolean;
}

export function suggestScope(role: string, place: Place | undefined): string {
  if (!place?.path || (role === "lead" && !(place.chosen && place.isFolder))) return "**";
  if (place.isFolder) return `${literal(place.path)}/**`;
  if (place.chosen) return literal(place.path);
  const folder = posix.dirname(place.path);
  return folder === "." ? "**" : `${literal(folder)}/**`;
}

/** A glob for exactly this path, such as `app/[id]/page.tsx`. */
function literal(path: string): string {
  return path.replace(/[\\*?[\]{},]|^[!~]/g, "\\$&");
}

/** Splits at commas, except those that are escaped or inside braces or brackets. */
export function splitScope(text: string): string[] {
  const globs = [""];
  let depth = 0;
  for (const piece of text.match(/\\.|\[[^\]]*\]|[^]/g) ?? []) {
    depth = Math.max(0, depth + Number(piece === "{") - Number(piece === "}"));
    globs.push(piece === "," && !depth ? "" : (globs.pop() ?? "") + piece);
  }
  return globs.map((glob) => glob.trim()).filter(Boolean);
}
