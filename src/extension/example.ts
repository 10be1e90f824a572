/** What the walkthrough opens, in the folder `examples`. Its pages in media/walkthrough speak of these. */
export const EXAMPLE = {
  script: "train.py",
  graph: { program: "classifier.pbtxt", feeds: "batch.npz", fetches: ["loss"], targets: ["train"], runs: 100 },
  /** The graph's text opens where this stands. */
  cursor: 'name: "probabilities"',
};
