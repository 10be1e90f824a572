/** TensorFlow's and Keras's names for the built-in functions, where they differ from NumPy's. */
const SPELLINGS = new Map(
  Object.entries({
    absolute: "abs",
    amax: "max",
    amin: "min",
    clip_by_value: "clip",
    is_finite: "isfinite",
    is_inf: "isinf",
    is_nan: "isnan",
    rank: "ndim",
    reduce_all: "all",
    reduce_any: "any",
    reduce_max: "max",
    reduce_mean: "mean",
    reduce_min: "min",
    reduce_std: "std",
    reduce_sum: "sum",
    reduce_variance: "var",
  }),
);

const MODULES = new Set(
  "np np.linalg numpy numpy.linalg linalg tf tf.math tf.linalg keras.ops tf.keras.ops".split(" "),
);
/** These are also likely names of values, so only a call with an argument makes them modules. */
const SHORT_MODULES = new Set(["math", "ops"]);

export function builtinSpelled(name: string): string {
  return SPELLINGS.get(name) ?? name;
}

export function isModule(dotted: string | undefined, isCalledWithArguments: boolean): boolean {
  return dotted !== undefined && (MODULES.has(dotted) || (isCalledWithArguments && SHORT_MODULES.has(dotted)));
}
