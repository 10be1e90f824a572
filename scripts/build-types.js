// Bundles the library's declarations into one file that imports nothing. It takes seconds, so `npm run build` leaves it out.
import { rm, writeFile } from "node:fs/promises";
import { generateDtsBundle } from "dts-bundle-generator";
import ts from "typescript";

const SCRATCH = "dist/declarations";
const { options } = ts.parseJsonConfigFileContent(
  ts.readConfigFile("tsconfig.json", ts.sys.readFile).config,
  ts.sys,
  ".",
);

// Given sources, the bundler would type-check the whole engine first, which is `npm run typecheck`'s job.
const emitting = { noEmit: false, noCheck: true, declaration: true, emitDeclarationOnly: true, incremental: false };
ts.createProgram(["src/library/index.ts"], { ...options, ...emitting, rootDir: ".", outDir: SCRATCH }).emit();

const [declarations] = generateDtsBundle(
  [{ filePath: `${SCRATCH}/src/library/index.d.ts`, output: { exportReferencedTypes: false, noBanner: true } }],
  { preferredConfigPath: "tsconfig.json" },
);
await writeFile("dist/library.d.ts", declarations);
await rm(SCRATCH, { recursive: true });
