import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const editor = ["vscode"];
const protocol = ["@vscode/debug*", "**/adapter/**"];
const frontEnds = [...editor, ...protocol, "**/cli/**", "**/extension/**", "**/language/**", "**/webview/**"];
const backEnds = ["**/backends/**"];
const debugging = [...backEnds, "**/debug/**"];
const executor = ["**/executor/**", "**/kernels/**"];

/** What each folder must not import. docs/architecture.md gives the reasons. */
const boundaries = {
  "src/engine/{simd,tensor,graph,formats}": [...frontEnds, ...debugging, ...executor],
  "src/engine/{kernels,executor}": [...frontEnds, ...debugging],
  "src/engine/debug": [...frontEnds, ...backEnds, "**/executor/**"],
  "src/engine/{backends,compare,watches,grpc}": frontEnds,
  "src/engine/outline": [...frontEnds, ...executor, ...backEnds],
  "src/library": [...editor, ...protocol],
  "src/engine/gradients": [...frontEnds, ...backEnds],
  "src/{adapter,cli}": editor,
  "src/language": [...editor, ...executor, ...backEnds],
  "src/{extension,webview}": [...executor, ...backEnds],
};

export default typescript.config(
  { ignores: ["dist", ".vscode-test", "src/engine/simd/generated", "test/output"] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: ["error", "smart"],
      "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_" }],
    },
  },
  {
    files: ["src/**/*.ts"],
    rules: { "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }] },
  },
  {
    files: ["src/webview/**/*.ts"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Names from a model must stay text. Build elements with shared/dom.ts.",
        })),
      ],
    },
  },
  Object.entries(boundaries).map(([folder, group]) => ({
    files: [`${folder}/**/*.ts`],
    rules: { "no-restricted-imports": ["error", { patterns: [{ group }] }] },
  })),
);
