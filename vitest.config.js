import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import "./scripts/build-wasm.js";
import "./scripts/copy-op-traits.js";

const EDITOR_TESTS = "test/extension/**/*.test.ts";
const HOOK_MS = 120_000;

export default defineConfig({
  test: {
    // The default leaves a core to vitest itself, which on two cores means one file at a time.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    teardownTimeout: 60_000,
    // They do not extend the settings above, since `--maxWorkers` would then have no effect.
    projects: [
      {
        test: {
          name: "core",
          include: ["test/**/*.test.ts"],
          exclude: [EDITOR_TESTS],
          hookTimeout: HOOK_MS,
          testTimeout: 60_000,
          expect: { poll: { timeout: 30_000 } },
        },
      },
      {
        test: {
          name: "editor",
          include: [EDITOR_TESTS],
          hookTimeout: HOOK_MS,
          testTimeout: 240_000,
          // An editor needs the machine to itself. One worker runs these files last, and they share its editor.
          sequence: { groupOrder: 1 },
          fileParallelism: false,
          isolate: false,
          // VS Code has races of its own. Each failed try is printed, and the report says "retry".
          retry: 2,
        },
      },
    ],
  },
});
