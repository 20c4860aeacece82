import { defineConfig } from "vitest/config";

const CLICKS = "test/e2e/clicks.test.ts";
const e2e = { testTimeout: 600_000, hookTimeout: 300_000, expect: { poll: { timeout: 120_000, interval: 200 } } };

export default defineConfig({
  test: {
    projects: [
      { test: { name: "unit", include: ["test/unit/*.test.ts"], testTimeout: 120_000 } },
      // Much of a test is waiting, so two editors run at once; but not beside double clicks, whose gap must stay short.
      {
        test: {
          ...e2e,
          name: "e2e",
          include: ["test/e2e/*.test.ts"],
          exclude: [CLICKS],
          maxWorkers: 2,
          sequence: { groupOrder: 1 },
        },
      },
      { test: { ...e2e, name: "e2e-clicks", include: [CLICKS], sequence: { groupOrder: 2 } } },
    ],
  },
});
