/** The engine behind `%load_ext tensorstep`. It searches each cell as `find` does a script, on its standard streams. */
import { AnsiUp } from "ansi_up";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { ScriptBackend } from "../engine/backends/script/backend.js";
import { ChildProcesses } from "../engine/backends/script/children.js";
import { KernelLink } from "../engine/backends/script/kernel-link.js";
import type { ScriptLink } from "../engine/backends/script/link.js";
import type { Backend, Child } from "../engine/debuggee/backend.js";
import type { Output } from "../engine/debuggee/launch.js";
import type { Stop } from "../engine/control/stop.js";
import { endsSearch, findCulprit, type Finding, type SearchListener } from "../engine/control/find.js";
import { parseNodePattern } from "../engine/graph/node-pattern.js";
import { explain } from "../engine/support/errors.js";
import { showFinding } from "./finding-text.js";
import { type Scene, sceneAt } from "./scene.js";
import { showSuspect } from "./suspects.js";
import { EXIT, paint } from "./terminal.js";

const STYLE = "white-space:pre-wrap;word-break:normal;border-left:3px solid #888;padding:.3em .8em;margin:.4em 0";
const SPOILED = "The weights may hold Inf or NaN now. After the fix, build the model again or load a checkpoint.";
const GOING_ON = 'To go through this step in the full debugger, run "%tensorstep save crash" in a cell.';

function backendOf(link: ScriptLink, cwd: string, output: Output): ScriptBackend {
  return new ScriptBackend(link, output, { cwd, projectFolders: [process.cwd()] });
}

/** Suspects have been shown as they came. */
function reportOf(finding: Finding<Scene>, backend: Backend, child?: Child): string[] {
  return showFinding({ finding: { ...finding, suspects: [] }, backend, child, unobserved: undefined, runs: undefined });
}

class KernelSearch {
  private readonly backend: ScriptBackend;
  private readonly ignored: string[] = [];
  private children: ChildProcesses | undefined;

  constructor(
    private readonly link: KernelLink,
    private readonly capsule: string,
  ) {
    this.backend = backendOf(link, process.cwd(), this.output);
  }

  /** The kernel must hear of the address before it runs anything. */
  async followChildren(): Promise<void> {
    this.children = await ChildProcesses.listen(this.output, (link, cwd, output) => {
      const backend = backendOf(link, cwd, output);
      backend.sources.addCellsOf(this.backend.sources);
      return backend;
    });
    this.children.onChild = (child) =>
      this.link.isOn ? void this.searchChild(child) : child.pass("TensorStep is turned off");
    this.link.send({ kind: "children", address: this.children.address });
  }

  close(): void {
    this.children?.release();
    this.link.disconnect();
  }

  /** Returns at the end of a cell, or at a culprit that interrupts it. */
  async search(): Promise<void> {
    const { link, backend } = this;
    let isSaved = false;
    let interrupts = false;
    const examine = async (stop: Stop): Promise<Scene> => {
      interrupts = stop.verdict !== undefined && endsSearch(stop);
      if (interrupts) link.send({ kind: "interrupt" });
      isSaved = await this.saveCapsule();
      return sceneAt(stop, backend);
    };
    const finding = await findCulprit(backend, this.ignored, examine, this.listener);
    if (finding.verdict || finding.failure) {
      const advice = [...(interrupts ? [SPOILED] : []), ...(isSaved ? [GOING_ON] : [])];
      this.show([...reportOf(finding, backend), "", ...advice], isSaved ? this.capsule : undefined);
    }
    if (!link.cellEnd) return;
    for (const pattern of link.cellEnd.ignore) this.ignore(pattern);
    this.children?.gaps.forEach(this.note);
    this.children?.gaps.clear();
    link.release();
  }

  /** A child is never interrupted: a pool would wait for its worker for ever, and may use it again in a later cell. */
  private async searchChild(child: Child): Promise<void> {
    const backend = child.open();
    let shown: Scene | undefined;
    const report = (finding: Finding<Scene>): void => {
      // Any other error has a traceback that says all there is to say.
      const isNews = finding.details !== shown && (finding.verdict || finding.failure?.isException !== true);
      if (finding.details && isNews) this.show(reportOf(finding, backend, child));
      shown = finding.details ?? shown;
    };
    try {
      for (let goesOn = true; goesOn;) {
        const listener = { ...this.listener, shownCulprit: report };
        const finding = await findCulprit(backend, this.ignored, (stop) => sceneAt(stop, backend), listener);
        report(finding);
        goesOn = finding.details !== undefined;
      }
    } catch (error) {
      this.note(`${child.label} was not observed to its end. ${explain(error)}`);
    }
    await backend.close(true);
  }

  /** In the place of the last one. A capsule that cannot be written must not cost the report. */
  private async saveCapsule(): Promise<boolean> {
    try {
      await rm(this.capsule, { recursive: true, force: true });
      await this.backend.saveCapsule(this.capsule);
      return true;
    } catch (error) {
      this.note(explain(error));
      return false;
    }
  }

  private ignore(pattern: string): void {
    try {
      parseNodePattern(pattern);
      this.ignored.push(pattern);
    } catch (error) {
      this.note(explain(error));
    }
  }

  private readonly note = (text: string): void => this.show([`${paint.yellow("TensorStep:")} ${paint.plain(text)}`]);
  private readonly output: Output = { program: this.note, notice: this.note };
  private readonly listener: SearchListener<Scene> = {
    notice: this.note,
    warning: (text) => this.show([`${paint.yellow("Warning:")} ${paint.plain(text)}`]),
    suspect: (suspect) => this.show(showSuspect(suspect)),
  };

  /** The lines' only control codes are `paint`'s own, and all else in them is escaped. */
  private show(lines: readonly string[], capsule?: string): void {
    const coloured = lines.join("\n").trimEnd();
    const html = `<pre style="${STYLE}">${new AnsiUp().ansi_to_html(coloured)}</pre>`;
    this.link.send({ kind: "report", html, text: stripVTControlCharacters(coloured), capsule });
  }
}

export async function serveKernel(): Promise<number> {
  const link = new KernelLink(process.stdin, process.stdout);
  const folder = await mkdtemp(join(tmpdir(), "tensorstep-kernel-"));
  const kernel = new KernelSearch(link, join(folder, "culprit"));
  try {
    // It says "ready", and then waits.
    await link.receive();
    await kernel.followChildren();
    while (!link.isClosed) await kernel.search();
    return EXIT.fine;
  } finally {
    kernel.close();
    await rm(folder, { recursive: true, force: true });
  }
}
