import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import "./scripts/build-wasm.js";
import "./scripts/copy-op-traits.js";

const EDITOR_TESTS = "test/extension/**/*.test.ts";

export default defineConfig({
  test: {
    // The default leaves a core to vitest itself, which on two cores means one file at a time.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    hookTimeout: 120_000,
    teardownTimeout: 60_000,
    projects: [
      {
        extends: true,
        test: {
          name: "core",
          include: ["test/**/*.test.ts"],
          exclude: [EDITOR_TESTS],
          testTimeout: 60_000,
          expect: { poll: { timeout: 30_000 } },
        },
      },
      {
        extends: true,
        test: {
          name: "editor",
          include: [EDITOR_TESTS],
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
