/** Runs `task` for the latest call, and never twice at once. Each call resolves when nothing is left to do. */
export function oneAtATime(task: () => Promise<void>): () => Promise<void> {
  let running: Promise<void> | undefined;
  let isWanted = false;
  const catchUp = async (): Promise<void> => {
    try {
      while (isWanted) {
        isWanted = false;
        await task();
      }
    } finally {
      running = undefined;
    }
  };
  return () => {
    isWanted = true;
    // It starts a moment later, so that a task which calls this again finds it running.
    return (running ??= Promise.resolve().then(catchUp));
  };
}
