import type { DebugProtocol as DAP } from "@vscode/debugprotocol";

/** Work that ends sooner is not announced, so that stepping does not flicker. */
const QUIET_MS = 500;
const UPDATE_MS = 250;

export interface ProgressEvents {
  progressStart: DAP.ProgressStartEvent["body"];
  progressUpdate: DAP.ProgressUpdateEvent["body"];
  progressEnd: DAP.ProgressEndEvent["body"];
}

interface Audience {
  send(event: keyof ProgressEvents, body: ProgressEvents[keyof ProgressEvents]): void;
}

let lastId = 0;

/** Shows one piece of long work to a client that can display it. */
export class Progress {
  readonly id = `tensorstep-${++lastId}`;
  private timer: NodeJS.Timeout;
  private isShown = false;
  private facts: ProgressEvents["progressUpdate"] = { progressId: this.id };

  constructor(
    title: string,
    private readonly client: Audience,
    private readonly onEnd: () => void,
  ) {
    this.timer = setTimeout(() => {
      this.isShown = true;
      client.send("progressStart", { ...this.facts, title, cancellable: true });
      this.timer = setInterval(() => client.send("progressUpdate", this.facts), UPDATE_MS);
    }, QUIET_MS);
  }

  update(message: string, percentage?: number): void {
    this.facts = { progressId: this.id, message, percentage };
  }

  end(): void {
    clearTimeout(this.timer);
    if (this.isShown) this.client.send("progressEnd", { progressId: this.id });
    this.isShown = false;
    this.onEnd();
  }
}
