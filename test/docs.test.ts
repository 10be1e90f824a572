import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";
import manifest from "../package.json" with { type: "json" };
import { RULES } from "../src/engine/gradients/rules/index.js";
import { FLOW_ROLES } from "../src/engine/graph/control-flow.js";
import { opSignature } from "../src/engine/graph/ops/op-registry.js";
import { FAMILIES } from "../src/engine/kernels/index.js";
import { flagName, keysOf, LAUNCHED, type Request } from "../src/engine/debuggee/launch-schema.js";
import { expectGenerated } from "./support/docs.js";
import { ROOT } from "./support/run.js";

it("lists the supported ops", async () => {
  const families = Object.entries({
    "Control flow": [...FLOW_ROLES.keys()],
    ...Object.fromEntries(Object.entries(FAMILIES).map(([title, kernels]) => [title, Object.keys(kernels)])),
  });
  const ops = families.flatMap(([, names]) => names);
  expect(
    ops.filter((op, index) => ops.indexOf(op) !== index || !opSignature(op)),
    "ops that are defined twice, or that TensorFlow lacks",
  ).toEqual([]);
  const sections = families.map(
    ([title, names]) =>
      `### ${title}\n\n${names
        .sort()
        .map((op) => `\`${op}\``)
        .join(", ")}`,
  );
  await expectGenerated("ops.md", [`TensorStep runs ${ops.length} ops.`, ...sections].join("\n\n"));
});

it("lists the ops that have gradients", async () => {
  const ops = [...RULES.keys()].sort().map((op) => `\`${op}\``);
  await expectGenerated("gradients.md", `These ${ops.length} ops have gradients: ${ops.join(", ")}.`);
});

it("gives the editor the launch schema's keys", async () => {
  const attributesOf = (request: Request) => ({
    properties: Object.fromEntries(
      keysOf(request).map(([name, { type, description, example }]) => [
        name,
        { ...type.jsonSchema, markdownDescription: description, default: example },
      ]),
    ),
  });
  const generated = structuredClone(manifest);
  Object.assign(generated.contributes.debuggers[0].configurationAttributes, {
    attach: attributesOf("attach"),
    launch: attributesOf("launch"),
  });
  await expect(`${JSON.stringify(generated, null, 2)}\n`).toMatchFileSnapshot(join(ROOT, "package.json"));
});

it("describes every launch key", async () => {
  const rows = keysOf("launch").map(([name, { flags = [], kinds, description }]) => {
    const names = [name, ...flags.map(flagName)].map((text) => `\`${text}\``).join(", ");
    return `| ${names} | ${LAUNCHED.every((kind) => kinds.includes(kind)) ? "all" : kinds.join(", ")} | ${description} |`;
  });
  await expectGenerated("launch.md", ["| Key, flag | For | Meaning |", "| --- | --- | --- |", ...rows].join("\n"));
});

it("has no link to a file or heading that is not there", () => {
  const prose = (page: string) => readFileSync(join(ROOT, page), "utf8").replace(/```[^]*?```/g, "");
  const anchorsOf = (page: string) =>
    [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const pages = ["README.md", "CHANGELOG.md", ...readdirSync(join(ROOT, "docs")).map((name) => join("docs", name))];
  const links = pages
    .filter((page) => page.endsWith(".md"))
    .flatMap((page) =>
      [
        ...prose(page)
          .replace(/`[^`\n]*`/g, "")
          .matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g),
      ].map(([, path, anchor]) => ({
        target: path ? join(dirname(page), path) : page,
        anchor,
      })),
    );
  expect(links.filter(({ anchor }) => anchor).length).toBeGreaterThan(0);
  const broken = links.filter(
    ({ target, anchor }) => !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor)),
  );
  expect(broken).toEqual([]);
});
