import { OpError } from "../../support/errors.js";
import type { Attrs } from "../../graph/attrs.js";
import type { DType } from "../../tensor/dtype.js";
import { type Handle, Tensor } from "../../tensor/tensor.js";
import type { OpContext, Resource } from "../kernel.js";

/** The shared name with which TensorFlow asks for a new resource at every execution. */
const ANONYMOUS_NAME = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

export function resourceTensor(resource: Resource): Tensor {
  return new Tensor("resource", [], [resource]);
}

export function variantTensor(value: Handle): Tensor {
  return new Tensor("variant", [], [value]);
}

/** The handle in a resource or variant tensor, which must be of the kind that the op works on. */
export function handleOf<Kind extends Handle>(tensor: Tensor, kind: Kind["kind"]): Kind {
  const handle: Handle | undefined = tensor.handles[0];
  if (handle?.kind !== kind) throw new OpError(`Expected a ${kind}, but got ${handle?.kind ?? "an empty handle"}`);
  return handle as Kind;
}

export function isAnonymous(attrs: Attrs): boolean {
  return !attrs.has("shared_name") || attrs.string("shared_name") === ANONYMOUS_NAME;
}

/** Nodes with the same container and shared name stand for one resource. `fallback` names one that is not shared. */
export function identityOf(
  kind: string,
  attrs: Attrs,
  context: OpContext,
  fallback: string,
): Pick<Resource, "key" | "label"> {
  if (isAnonymous(attrs)) return { key: context.freshKey(), label: context.node.name };
  const shared = attrs.string("shared_name");
  const container = attrs.string("container") || "localhost";
  return { key: `${kind} ${container}\0${shared || fallback}`, label: shared || context.node.name };
}

export function requireDtype(tensor: Tensor, dtype: DType, holder: string): void {
  if (tensor.dtype !== dtype) throw new OpError(`${holder} holds ${dtype}, but was given ${tensor.dtype}`);
}
