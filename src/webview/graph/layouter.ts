import Elk from "elkjs/lib/elk-api.js";
import type { Box, Link } from "../../engine/outline/protocol.js";
import { fromElk, type Layout, toElk } from "./layout.js";

/** Lays boxes out in a worker. */
export class Layouter {
  private readonly script = fetch("layout-worker.js").then(async (reply) => URL.createObjectURL(await reply.blob()));
  private elk: InstanceType<typeof Elk.default> | undefined;
  private abandon: (() => void) | undefined;

  /** Resolves to `undefined` if it is cancelled first. */
  async layOut(
    boxes: readonly Box[],
    links: readonly Link[],
    widthOf: (box: Box) => number,
  ): Promise<Layout | undefined> {
    const script = await this.script;
    this.cancel();
    const elk = (this.elk ??= new (Elk as unknown as typeof Elk.default)({ workerFactory: () => new Worker(script) }));
    const abandoned = new Promise<undefined>((resolve) => (this.abandon = () => resolve(undefined)));
    const laidOut = elk.layout(toElk(boxes, links, widthOf)).finally(() => (this.abandon = undefined));
    const root = await Promise.race([laidOut, abandoned]);
    return root && fromElk(root);
  }

  cancel(): void {
    if (!this.abandon) return;
    this.abandon();
    this.elk?.terminateWorker();
    this.elk = this.abandon = undefined;
  }
}
