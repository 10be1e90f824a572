/**
 * Lists what the roots depend on, depth first, each item after its dependencies. It does not recurse, since graphs can
 * be very deep. `onCycle` gets the items of each cycle that is met.
 */
export function postOrder<Item>(
  roots: Iterable<Item>,
  dependenciesOf: (item: Item, dependant: Item | undefined) => readonly Item[],
  onCycle?: (cycle: Item[]) => void,
): Item[] {
  const order: Item[] = [];
  const isFinished = new Map<Item, boolean>();
  const path: { item: Item; dependencies: readonly Item[]; next: number }[] = [];
  const enter = (item: Item): void => {
    const state = isFinished.get(item);
    if (state === undefined) {
      isFinished.set(item, false);
      path.push({ item, dependencies: dependenciesOf(item, path.at(-1)?.item), next: 0 });
    } else if (!state && onCycle) {
      onCycle(path.slice(path.findIndex((entry) => entry.item === item)).map((entry) => entry.item));
    }
  };
  for (const root of roots) {
    enter(root);
    while (path.length > 0) {
      const top = path[path.length - 1];
      if (top.next < top.dependencies.length) {
        enter(top.dependencies[top.next++]);
      } else {
        path.pop();
        isFinished.set(top.item, true);
        order.push(top.item);
      }
    }
  }
  return order;
}
