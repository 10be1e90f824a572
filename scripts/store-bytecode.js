// Runs the built command on this script's arguments, and stores the bytecode of all that it compiled on the way.
import { writeFileSync } from "node:fs";
import { bytecodeFile, script } from "../dist/cli.js";

process.on("exit", () => writeFileSync(bytecodeFile, script.createCachedData()));
