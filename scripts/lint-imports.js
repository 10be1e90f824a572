/** ESLint rules for the imports under src/. They see `import`, `export … from` and `import()` alike. */
import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, relative, resolve, sep } from "node:path";
import typescript from "typescript";

const ROOT = resolve(import.meta.dirname, "..");

const shortName = (file) => relative(ROOT, file).replaceAll(sep, "/");

/** The TypeScript file that a relative specifier names. */
function fileOf(specifier, importer) {
  return specifier.startsWith(".") ? resolve(dirname(importer), specifier).replace(/\.js$/, ".ts") : undefined;
}

function onImports(check) {
  const visit = (node) => {
    const literal = node.source ?? node.argument?.literal;
    if (typeof literal?.value === "string") check(literal.value, node);
  };
  return { "ImportDeclaration, ExportNamedDeclaration, ExportAllDeclaration, ImportExpression, TSImportType": visit };
}

/** Takes the list of layers. Each is `{ path, never }`, where `never` lists layers and packages that it must not import. */
const order = {
  meta: { schema: false },
  create({ filename, options: [layers], report }) {
    const placeOf = (file) => layers.findIndex(({ path }) => `${shortName(file)}/`.startsWith(`${path}/`));
    const own = placeOf(filename);
    if (own < 0) return { Program: (node) => report({ node, message: "Add this folder to eslint.config.js." }) };
    const { path, never = [] } = layers[own];
    return onImports((specifier, node) => {
      const file = fileOf(specifier, filename);
      const place = file ? placeOf(file) : -1;
      const imported = layers[place]?.path ?? specifier;
      if (never.includes(imported)) report({ node, message: `${path} must not import ${imported}.` });
      else if (place > own) report({ node, message: `${path} comes before ${imported}, so it must not import it.` });
    });
  },
};

const scanned = new Map();

/** Only scans, since parsing every file that is reached would make linting one file slow. */
function importsOf(file) {
  if (!file.endsWith(".ts") || !existsSync(file)) return [];
  const { mtimeMs } = statSync(file);
  if (scanned.get(file)?.mtimeMs !== mtimeMs) {
    const { importedFiles } = typescript.preProcessFile(readFileSync(file, "utf8"));
    scanned.set(file, { mtimeMs, files: importedFiles.flatMap(({ fileName }) => fileOf(fileName, file) ?? []) });
  }
  return scanned.get(file).files;
}

/** The shortest chain of imports from one file to another. It passes over the files in `searched`, and adds to them. */
function chainOfImports(from, to, searched) {
  const queue = searched.has(from) ? [] : [[from]];
  for (const path of queue) {
    if (path.at(-1) === to) return path;
    for (const file of importsOf(path.at(-1))) {
      if (!searched.has(file)) queue.push([...path, file]);
      searched.add(file);
    }
  }
  return undefined;
}

const noCycle = {
  create({ filename, report }) {
    const searched = new Set();
    return onImports((specifier, node) => {
      const file = fileOf(specifier, filename);
      const chain = file && chainOfImports(file, filename, searched);
      if (chain) report({ node, message: `This import closes a cycle: ${chain.map(shortName).join(" → ")}.` });
    });
  },
};

export default { rules: { order, "no-cycle": noCycle } };
