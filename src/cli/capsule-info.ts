import { describeCapsule } from "../engine/backends/capsule/reader.js";
import { plural } from "../engine/support/wording.js";
import { EXIT, paint, printJson, printLines, section } from "./terminal.js";

export async function capsuleInfo(folder: string, program: string, isJson: boolean): Promise<number> {
  const info = await describeCapsule(folder);
  const place = Object.entries(info.facts).map(([name, value]) => `, ${name} ${value}`);
  if (isJson) printJson(info);
  else
    printLines([
      `${paint.bold("capsule")} with ${plural(info.nodes, "node")}${paint.plain(`: run ${info.run} of a script${place.join("")}`)}`,
      ...section("Sources", info.sources.map(paint.plain)),
      ...section("Caveats", info.caveats.map(paint.plain)),
      "",
      paint.plain(`For its culprit: tensorstep find ${program}`),
      paint.plain(`To go through it: tensorstep debug ${program}`),
    ]);
  return EXIT.fine;
}
