/** The steps of the start flow that the common start does without. */
import { type QuickPickItem, ThemeIcon } from "vscode";
import { ask, BACK, type Heading, pickStep } from "../inputs";
import type { GroupKind } from "../protocol";
import { readAttempts, type Runs } from "./runs";
import { type Place, splitScope, suggestScope } from "./scope";

/** They follow the first roles in the list. */
export const GROUP_ITEMS: (QuickPickItem & { group: GroupKind })[] = [
  {
    group: "attempts",
    label: "Best of N…",
    description: "Several attempts at one task, ranked by the evidence",
    iconPath: new ThemeIcon("versions"),
  },
  {
    group: "each",
    label: "Each File…",
    description: "One task for each of many files, as one proposal",
    iconPath: new ThemeIcon("files"),
  },
];

const ENDINGS = [
  { label: "Run All", description: "Then rank them", stopAtFirstPass: undefined },
  {
    label: "Stop at the First Pass",
    description: "Saves tokens once one passes the check without changing a test",
    stopAtFirstPass: true,
  },
];

const CHILDREN = [
  { label: "Approve This and Its Children", description: "They stay within its scope", approved: true },
  { label: "Ask Me About Its Children", description: "You approve each one's task and scope", approved: false },
];

let lastAttempts = "3";

export async function askRuns(group: GroupKind, place: Place | undefined): Promise<Runs | undefined> {
  return group === "each" ? askFiles(place) : askAttempts();
}

async function askAttempts(): Promise<Runs | undefined> {
  const common = { title: "Best of N", totalSteps: 2 };
  for (;;) {
    const prompt = "How many attempts? Or name a model for each, with commas between them.";
    const attempts = await ask(
      { ...common, step: 1, value: lastAttempts, prompt },
      readAttempts,
      (text) => (lastAttempts = text),
    );
    if (!attempts || attempts === BACK) return undefined;
    const ending = await pickStep(ENDINGS, { ...common, step: 2, placeholder: "When do they end?", isHarmless: true });
    if (ending !== BACK) return ending && { attempts, stopAtFirstPass: ending.stopAtFirstPass };
  }
}

async function askFiles(place: Place | undefined): Promise<Runs | undefined> {
  const each = await ask(
    {
      title: "Each File",
      value: suggestScope("worker", place && { ...place, chosen: place.isFolder }),
      placeholder: "src/**/*.py",
      prompt: "Which files? Globs, with commas between them. Each file that is not ignored gets an agent.",
    },
    (text) => {
      if (!splitScope(text).length) throw new Error("Type a glob, such as src/**/*.py.");
      return splitScope(text);
    },
  );
  return Array.isArray(each) ? { each } : undefined;
}

/** Whether the approval of a lead's scope is also that of its children. */
export async function askAboutChildren(heading: Heading): Promise<boolean | typeof BACK | undefined> {
  const item = await pickStep(CHILDREN, { ...heading, placeholder: "A lead starts children of its own" });
  return item === BACK ? item : item?.approved;
}
