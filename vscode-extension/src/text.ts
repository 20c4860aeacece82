/** Small pieces of wording, shared by the views and the thread's page. */

/** Notifications make links of `[a](command:b)`, and pickers make icons of `$(a)`. A word joiner keeps both text. */
export function inert(text: string): string {
  return text.replace(/([\]$])\(/g, "$1\u2060(");
}

export function oneLine(text: string, width = 80): string {
  const line = text.trim().split(/\s+/, width).join(" ");
  return line.length <= width ? line : line.slice(0, width - 1).replace(/\p{Surrogate}$/u, "") + "…";
}

/** For a name within a sentence: it may be a sentence itself. */
export function quoted(name: string): string {
  return `“${name}”`;
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

/** Joins the parts that are there. */
export function dotted(...parts: (string | false | null | undefined)[]): string {
  return parts.filter(Boolean).join(" · ");
}

export function duration(milliseconds: number): string {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const minutes = Math.floor(seconds / 60);
  if (seconds < 60) return `${seconds}s`;
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** A time of day, with its date unless that is today. */
export function moment(iso: string, now = new Date()): string {
  const at = new Date(iso);
  const dateStyle = at.toDateString() === now.toDateString() ? undefined : "medium";
  return at.toLocaleString(undefined, { dateStyle, timeStyle: "short" });
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function compact(amount: number): string {
  return COMPACT.format(amount).replace("K", "k");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
