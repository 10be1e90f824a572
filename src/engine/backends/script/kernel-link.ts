import { type Ending, ScriptLink } from "./link.js";
import type { Message } from "./protocol.js";

/** A notebook's kernel, which started this process. To the back end, the program ends with each cell. */
export class KernelLink extends ScriptLink {
  readonly ended = Promise.resolve<Ending>({ gaps: [] });
  /** The kernel waits while this is set. */
  cellEnd: Extract<Message, { kind: "cellEnd" }> | undefined;

  /** False after `%tensorstep off`. */
  isOn = true;

  override async receive(): Promise<Message | undefined> {
    while (!this.cellEnd) {
      const message = await super.receive();
      // By now the search has said what it wants, which the kernel must know before it runs anything.
      if (message?.kind === "cellStart") {
        this.isOn = message.isOn;
        this.send({ kind: "resume" });
      } else if (message?.kind === "cellEnd") this.cellEnd = message;
      else return message;
    }
    return undefined;
  }

  /** Lets the kernel finish its cell. */
  release(): void {
    this.cellEnd = undefined;
    this.send({ kind: "resume" });
  }

  override async close(): Promise<void> {
    this.disconnect();
  }

  override kill(): void {
    this.disconnect();
  }
}
