/** What the debugger says of a change in a script, where only copies change. */
import type { Verdict } from "../culprit/tracker.js";
import type { About } from "../debuggee/backend.js";
import { describeFault } from "./sentences.js";

export function describeWhatIf(real: Verdict, changed: Verdict, { whatIfLimits = [] }: About): string {
  const fault = describeFault(changed);
  const cure = real.culprit ? "the Inf or NaN is gone" : real.failure ? "no op fails" : "the step stays healthy";
  const outcome = fault
    ? `With this change the step ${describeFault(real) ? "still goes" : "goes"} wrong: ${fault}`
    : `With this change ${cure}${whatIfLimits.length > 0 ? ", as far as can be told" : ""}.`;
  return [`What-if: ${outcome}`, ...whatIfLimits, "This is computed on copies. The real training is not changed."].join(
    " ",
  );
}

export function describeWhatIfEnd(real: Verdict): string {
  const fault = describeFault(real);
  return `The what-if ends here, and the script goes on from its real values.${fault ? ` In the real step, ${fault}` : ""}`;
}
