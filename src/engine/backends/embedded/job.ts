import { resolve } from "node:path";
import { UserError } from "../../errors.js";
import { type Fetch, Program } from "../../executor/program.js";
import { loadModel } from "../../formats/load-model.js";
import type { Model, Signature, SignatureTensor } from "../../formats/model.js";
import { finalNodes, initializerNodes, neededPlaceholders, outputNodes, outputPortsOf } from "../../graph/defaults.js";
import { type Endpoint, formatEndpoint, type Graph, parseEndpoint } from "../../graph/graph.js";
import { declaredSpec } from "../../graph/tensor-spec.js";
import type { Defaults, LaunchConfiguration } from "../../launch.js";
import type { Tensor } from "../../tensor/tensor.js";
import { didYouMean, listOf, plural } from "../../wording.js";
import { listFeeds, prepareFeed } from "./feeds.js";
import { generateFeed } from "./generated-feeds.js";

const DEFAULT_SIGNATURE = "serving_default";

/** A launch configuration with every name resolved, every default chosen and every run planned. */
export interface Job {
  readonly model: Model;
  readonly init?: Program;
  readonly main: Program;
  /** By tensor name with its slot. */
  readonly feeds: ReadonlyMap<string, Tensor>;
  readonly runs: number;
  readonly defaults: Defaults;
}

export async function loadJob(config: LaunchConfiguration): Promise<Job> {
  const cwd = resolve(config.cwd ?? ".");
  const checkpoint = config.checkpoint && resolve(cwd, config.checkpoint);
  return prepareJob(await loadModel(resolve(cwd, config.program), { checkpoint }), config);
}

export async function prepareJob(model: Model, config: Omit<LaunchConfiguration, "program">): Promise<Job> {
  if (model.cannotRun) throw new UserError(model.cannotRun);
  const { graph } = model;
  const cwd = resolve(config.cwd ?? ".");
  const defaults: Defaults = {};
  const signatureName = chooseSignature(model, config.signature);
  const signature = signatureName === undefined ? undefined : model.signatures.get(signatureName);
  // Where the user named no signature, the graph's own names come first.
  const locate = (name: string, role: string, keys: Signature["inputs"] = new Map()): Endpoint => {
    const isKey = keys.has(name) && (config.signature !== undefined || !graph.node(parseEndpoint(name).node));
    return findTensor(graph, isKey ? (keys.get(name) as SignatureTensor).tensor : name, role, [...keys.keys()]);
  };

  let [fetchNames, targets] = [config.fetches ?? [], config.targets ?? []];
  let fetches: Fetch[] = fetchNames.map((label) => ({ label, ...locate(label, "fetch", signature?.outputs) }));
  if (fetches.length === 0 && targets.length === 0) {
    if (signature && signature.outputs.size > 0) {
      if (config.signature === undefined) defaults.signature = signatureName;
      fetches = [...signature.outputs].map(([label, { tensor }]) => ({
        label,
        ...findTensor(graph, tensor, "output"),
      }));
    } else {
      fetches = outputNodes(graph).map(({ name }) => ({ label: `${name}:0`, node: name, slot: 0 }));
    }
    fetchNames = fetches.map(({ label }) => label);
    if (fetches.length > 0) defaults.fetches = [...fetchNames];
    else targets = defaults.targets = finalNodes(graph).map(({ name }) => name);
    if (graph.nodes.length === 0) throw new UserError("The graph has no nodes, so there is nothing to run.");
  }
  // Like Session.run, take a node with no output as a target wherever it is listed.
  const hasNoOutput = ({ node, label }: Fetch): boolean =>
    label === node && outputPortsOf(graph, graph.requireNode(node, "fetch")).length === 0;
  const targetNames = [...fetches.filter(hasNoOutput), ...targets.map((name) => findTensor(graph, name, "target"))].map(
    ({ node }) => node,
  );
  fetches = fetches.filter((fetch) => !hasNoOutput(fetch));

  const feeds = new Map<string, Tensor>();
  for (const [name, given] of await listFeeds(config.feeds, cwd)) {
    const endpoint = locate(name, "feed", signature?.inputs);
    const node = graph.requireNode(endpoint.node, "feed");
    const outputCount = outputPortsOf(graph, node).length;
    if (endpoint.slot >= outputCount && graph.signatureOf(node.op)) {
      throw new UserError(`The feed "${name}" names no tensor: ${node.name} has ${plural(outputCount, "output")}.`);
    }
    // Two keys of a signature may name one tensor. The last counts, as in TensorFlow.
    if (feeds.has(formatEndpoint(endpoint)) && !signature?.inputs.has(name))
      throw new UserError(`${formatEndpoint(endpoint)} is fed twice. Remove the feed "${name}".`);
    feeds.set(formatEndpoint(endpoint), await prepareFeed(name, given, declaredSpec(graph, node, endpoint.slot), cwd));
  }
  if (feeds.size === 0) {
    for (const node of neededPlaceholders(graph, [...fetches.map((fetch) => fetch.node), ...targetNames])) {
      const tensorName = `${node.name}:0`;
      const [key, described] = [...(signature?.inputs ?? [])].find(([, { tensor }]) => tensor === tensorName) ?? [
        node.name,
      ];
      const spec = declaredSpec(graph, node, 0);
      const { tensor, description } = generateFeed(key, { ...spec, shape: spec.shape ?? described?.shape });
      feeds.set(tensorName, tensor);
      (defaults.generatedFeeds ??= []).push(description);
    }
  }

  let init = config.init?.map((name) => findTensor(graph, name, "init node").node);
  if (!init && !model.restoresVariables && model.format !== "SavedModel") {
    init = initializerNodes(graph).map(({ name }) => name);
    if (init.length > 0) defaults.init = init;
  }
  return {
    model,
    main: new Program(graph, feeds.keys(), fetches, targetNames),
    init: init?.length ? new Program(graph, [], [], init) : undefined,
    feeds,
    runs: config.runs ?? 1,
    defaults,
  };
}

export function chooseSignature({ signatures }: Model, wanted: string | undefined): string | undefined {
  const names = [...signatures.keys()];
  if (wanted === undefined) return signatures.has(DEFAULT_SIGNATURE) ? DEFAULT_SIGNATURE : names[0];
  if (signatures.has(wanted)) return wanted;
  const real =
    names.length > 0
      ? `It has ${listOf(
          names.map((name) => `"${name}"`),
          30,
        )}.`
      : "It has none, so name its tensors directly.";
  throw new UserError(`The model has no signature "${wanted}". ${real}`);
}

export function findTensor(graph: Graph, name: string, role: string, signatureKeys: readonly string[] = []): Endpoint {
  const endpoint = parseEndpoint(name.trim().replace(/^\^/, ""));
  if (!graph.node(endpoint.node) && signatureKeys.length > 0) {
    const hint = didYouMean(endpoint.node, [...signatureKeys, ...graph.nodes.map((node) => node.name)]);
    throw new UserError(
      `The ${role} "${name}" is neither a key of the signature (${listOf(signatureKeys)}) nor a node of the graph.${hint}`,
    );
  }
  graph.requireNode(endpoint.node, role);
  return endpoint;
}
