import { type Event, ProgressEndEvent, ProgressStartEvent, ProgressUpdateEvent } from "@vscode/debugadapter";

/** Work that ends sooner is not announced, so that stepping does not flicker. */
const QUIET_MS = 500;
const UPDATE_MS = 250;

let lastId = 0;

/** Shows one piece of long work to a client that can display it. */
export class Progress {
  private readonly id = `tensorstep-${++lastId}`;
  private timer: NodeJS.Timeout;
  private isShown = false;
  private message: string | undefined;
  private percentage: number | undefined;

  constructor(
    title: string,
    private readonly send: (event: Event) => void,
  ) {
    this.timer = setTimeout(() => {
      this.isShown = true;
      send(this.withFacts(new ProgressStartEvent(this.id, title), { cancellable: true }));
      this.timer = setInterval(() => send(this.withFacts(new ProgressUpdateEvent(this.id))), UPDATE_MS);
    }, QUIET_MS);
  }

  update(message: string, percentage?: number): void {
    [this.message, this.percentage] = [message, percentage];
  }

  end(): void {
    clearTimeout(this.timer);
    if (this.isShown) this.send(new ProgressEndEvent(this.id));
  }

  private withFacts(event: Event & { body: object }, more = {}): Event {
    return Object.assign(event, {
      body: { ...event.body, ...more, message: this.message, percentage: this.percentage },
    });
  }
}
