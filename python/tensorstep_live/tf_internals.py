"""
Every private name of TensorFlow and Keras that the bootstrap relies on. Each is looked up at its first use, so this can
be imported before TensorFlow is. No version number is tested: a name that has moved has one place for each range.
"""

from __future__ import annotations

import functools
import importlib
import os
import threading
from typing import Any, Callable

from . import patching

# `module` or `module:attribute`, under `tensorflow.python`. The newest place comes first.
_ALL_VERSIONS = {
    "context": ["eager.context"],
    "execute": ["eager.execute"],
    "dtypes": ["framework.dtypes"],
    "errors": ["framework.errors"],
    "ops": ["framework.ops"],
    "tensor_shape": ["framework.tensor_shape"],
    "tensor_util": ["framework.tensor_util"],
    "version": ["framework.versions:VERSION"],
    "op_def_registry": ["framework.op_def_registry"],
    "nest": ["util.nest"],
    "quick_execute": ["eager.execute:quick_execute"],
    "anonymous_name": ["eager.context:anonymous_name", "eager.context:shared_name"],  # 2; 1
    "stop_recording": ["eager.record:stop_recording", "eager.tape:stop_recording"],  # 2.13 on; before
    "EagerTensor": ["framework.ops:EagerTensor"],
    "elements_of": ["framework.ops:EagerTensor._numpy_internal", "framework.ops:EagerTensor._numpy"],  # 2; 1
    "dtype_of": ["framework.ops:EagerTensor._datatype_enum"],
    "size_of": ["framework.ops:EagerTensor._num_elements"],
    "create_op": ["framework.ops:Graph._create_op_internal", "framework.ops:Graph.create_op"],  # 2; 1
    "enable_eager_execution": ["framework.ops:enable_eager_execution_internal"],
    "graph_gradients": ["ops.gradients_util:_GradientsHelper"],
    "run_py_func": ["ops.script_ops:FuncRegistry.__call__"],
    "session_run": ["client.session:BaseSession._run"],
    "make_callable": ["client.session:BaseSession.make_callable"],
    "make_callable_from_options": ["client.session:BaseSession._make_callable_from_options"],
    "fetch_mapper": ["client.session:_FetchMapper.for_fetch"],
    "make_constant": ["framework.constant_op:_constant_impl"],
    "feed_expansions": ["client.session:_REGISTERED_EXPANSIONS"],
}
_VERSION_2 = {
    "value_to_attr_value": ["framework.op_def_library:value_to_attr_value"],
    "is_tape_empty": ["pywrap_tfe:TFE_Py_TapeSetIsEmpty"],
    "execute_op": ["eager.execute:execute"],
    "execute_with_callbacks": ["eager.execute:execute_with_callbacks"],
    "record_gradient": ["eager.execute:record_gradient"],
    "enter_tape": ["eager.backprop:GradientTape.__enter__"],
    "tape_gradient": ["eager.imperative_grad:imperative_grad"],
    "gradient_function": ["eager.backprop:_gradient_function"],
    "register_gradient_function": ["pywrap_tfe:TFE_Py_RegisterGradientFunction"],
    "variable_ops": ["ops.gen_resource_variable_ops"],
    "state_ops": ["ops.gen_state_ops"],
    "array_ops": ["ops.gen_array_ops"],
    "library_paths": ["util.traceback_utils:_EXCLUDED_PATHS"],
    "read_tensor": ["framework.ops:_EagerTensorBase._numpy"],
    "raise_op_error": ["framework.ops:raise_from_not_ok_status"],
    "get_function_def": ["eager.context:Context.get_function_def"],
    "remove_function": ["eager.context:Context.remove_function"],
    "convert_function": ["autograph.impl.api:_convert_actual"],
    "make_variable": ["ops.resource_variable_ops:BaseResourceVariable.__init__"],
    "map_dataset": ["ops.gen_dataset_ops:map_dataset"],
    "parallel_map_dataset": ["ops.gen_dataset_ops:parallel_map_dataset_v2"],
    "serialize_dataset": ["data.ops.dataset_ops:DatasetV2._as_serialized_graph"],
    "snapshot_dataset": ["ops.gen_experimental_dataset_ops:snapshot_dataset_v2"],
    "callbacks": ["ops.script_ops:_py_funcs._funcs"],
    "EagerFunc": ["ops.script_ops:EagerFunc"],
    "Variable": ["ops.resource_variable_ops:BaseResourceVariable"],
    "DefinedFunction": [
        "eager.polymorphic_function.atomic_function:AtomicFunction",  # 2.13 on
        "eager.polymorphic_function.monomorphic_function:_EagerDefinedFunction",  # 2.11, 2.12
        "eager.function:_EagerDefinedFunction",  # 2.10
    ],
    "define_function": [
        "eager.polymorphic_function.atomic_function:AtomicFunction.__init__",  # 2.13 on
        "eager.polymorphic_function.monomorphic_function:_EagerDefinedFunction.__init__",  # 2.11, 2.12
        "eager.function:_EagerDefinedFunction.__init__",  # 2.10
    ],
}

# Keras takes its own frames out of a traceback with this function, of one of these modules.
KERAS_TRACEBACK_FILTER = "_process_traceback_frames"
KERAS_TRACEBACK_MODULES = (
    "keras.src.utils.traceback_utils",  # Keras 2.13 on
    "tf_keras.src.utils.traceback_utils",
    "keras.utils.traceback_utils",
)
# The modules whose optimizers multiply the loss by a scale, and the method that does.
LOSS_SCALERS = {
    "keras.src.optimizers.base_optimizer": "scale_loss",  # Keras 3
    "keras.src.optimizers.loss_scale_optimizer": "scale_loss",
    "keras.src.mixed_precision.loss_scale_optimizer": "get_scaled_loss",  # 2.13 to 2.15
    "keras.mixed_precision.loss_scale_optimizer": "get_scaled_loss",  # before
    "tf_keras.src.mixed_precision.loss_scale_optimizer": "get_scaled_loss",
}

# TensorFlow's own housekeeping, which is no run of the model.
HOUSEKEEPING_FUNCTIONS = ("__inference__traced_save", "__inference__traced_restore", "__inference_initialize_variables")
# The halves of a function under an eager tape.
HALF_FUNCTIONS = ("__forward_", "__inference___backward_")


def _place_of(name: str) -> tuple[Any, str]:
    """The module or class that holds it, and its name there."""
    places = {**_ALL_VERSIONS, **_VERSION_2}.get(name)
    if places is None:
        raise AttributeError(name)
    for place in places:
        module, _, path = f"tensorflow.python.{place}".partition(":")
        try:
            owner = importlib.import_module(module)
            if not path:
                return owner, ""
            *steps, last = path.split(".")
            owner = functools.reduce(getattr, steps, owner)
            getattr(owner, last)
            return owner, last
        except (ImportError, AttributeError):
            continue
    raise AttributeError(f"it has no tensorflow.python.{places[0].replace(':', '.')}")


def __getattr__(name: str) -> Any:
    owner, attribute = _place_of(name)
    found = globals()[name] = getattr(owner, attribute) if attribute else owner
    return found


def is_version_1() -> bool:
    return __getattr__("version").startswith("1.")


def self_test() -> None:
    """Raises AttributeError for the first name that is gone. It runs no op, which could upset a strategy made later."""
    for name in (*_ALL_VERSIONS, *(() if is_version_1() else _VERSION_2)):
        __getattr__(name)


def replace(name: str, replacement: Any) -> None:
    """Puts a function of ours in TensorFlow's place. The name here still gives the original."""
    setattr(*_place_of(name), replacement)


def patch(name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a function by one that is given the original first."""
    return patching.patch(*_place_of(name))


def patch_variable_ops(is_wanted: Callable[[str], bool], replacement: Callable[..., Any]) -> None:
    """Patches the generated function of each wanted op. A variable's methods call those, whatever its class."""
    for module in map(__getattr__, ("variable_ops", "state_ops", "array_ops")):
        for op in list(filter(is_wanted, vars(module))):
            patching.patch(module, vars(module)[op].__name__)(replacement)


def traced_graph_of(function: Any) -> Any:
    """None for a function that was only loaded."""
    if hasattr(function, "_cached_graph"):  # 2.14 on
        return function._cached_graph
    return getattr(function, "graph", None) or getattr(function, "_graph", None)


def eager_callback(callback: Callable[[Any], Any]) -> Any:
    """For an EagerPyFunc op with one output. TensorFlow's own kind would also open a tape."""

    class Plain(__getattr__("EagerFunc")):  # type: ignore[misc]
        def __init__(self) -> None:
            pass

        def __call__(self, device: Any, token: Any, tensors: Any) -> Any:
            return [callback(tensors)]

    return Plain()


def tensors_under(dataset: Any) -> list[Any]:
    """What the sources of a dataset slice, and the names of the files that they read."""
    tensors, pending = [], [dataset]
    while pending:
        source = pending.pop()
        tensors += [*getattr(source, "_tensors", ()), getattr(source, "_filenames", None)]
        pending += source._inputs()
    return tensors


def function_in(graph: Any, name: str) -> Any:
    return graph._get_function(name)


def handle_of(variable: Any) -> Any:
    """None for what is no variable."""
    return getattr(variable, "_handle", None)


def name_of_variable(variable: Any) -> str:
    return str(variable._handle_name).rsplit(":", 1)[0]


def set_message(error: Any, text: str) -> None:
    error._message = text


def is_reading_for_itself(frame: Any) -> bool:
    """Whether the frame that reads a tensor is TensorFlow's, which folds constants in that way."""
    return "constant_value" in (frame.f_code.co_name, frame.f_back and frame.f_back.f_code.co_name)


def is_in_replica() -> bool:
    """Whether this thread is one of a strategy's replicas."""
    return hasattr(threading.current_thread(), "replica_id")


def is_autograph_copy(error: BaseException) -> bool:
    """AutoGraph raises an error again, with the traceback put into its message."""
    return hasattr(error, "ag_error_metadata") and hasattr(error.__context__, "ag_error_metadata")


def lines_that_made(op: Any) -> list[tuple[str, int, str]]:
    """Outermost first. To index one of TensorFlow 2's frames would also look its line's text up."""
    frames = op.traceback or ()
    return [it[:3] if isinstance(it, tuple) else (it.filename, it.lineno, it.name) for it in frames]


def creation_order(op: Any) -> int:
    return op._id


def unique_id(tensor: Any) -> int:
    return tensor._id


def control_flow_context_of(op: Any) -> Any:
    return op._get_control_flow_context()


def unfetchable_ops(graph: Any) -> set[Any]:
    return graph._unfetchable_ops


def is_reference(dtype: Any) -> bool:
    return dtype._is_ref_dtype


# The frame under which a function, a branch or a loop's body is traced.
GRAPH_TRACER = "func_graph_from_py_func"
# The frame that turns its `y_op` into ops for a whole batch.
VECTORIZER = "_convert_helper"
# The modules that define `Layer`: Keras 3; Keras 2.13 to 2.15; earlier ones; tf-keras.
LAYER_MODULES = (
    "keras.src.layers.layer",
    "keras.src.engine.base_layer",
    "keras.engine.base_layer",
    "tf_keras.src.engine.base_layer",
)
LAYER_FILES = (os.path.join("layers", "layer.py"), os.path.join("engine", "base_layer.py"))
TRAINER_FILES = ("trainer.py", os.path.join("engine", "training.py"))
# Where these run a layer, the user's nearest line is only a call of the whole model.
LAYER_RUNNER_FILES = (*TRAINER_FILES, "functional.py", "sequential.py")

# By package and class, the `frames.snapshots.Kind` of a value. A subclass's entry comes before its base's.
KINDS_OF_CLASSES = {
    "numpy": {"ndarray": "ARRAY", "generic": "ARRAY"},
    "pandas": {"Series": "ARRAY"},
    "keras": {"Variable": "VARIABLE", "KerasVariable": "VARIABLE"},
    "tensorflow": {
        **dict.fromkeys(("EagerTensor", "_EagerTensorBase"), "EAGER"),
        **dict.fromkeys(("Variable", "VariableV1", "BaseResourceVariable", "DistributedVariable"), "VARIABLE"),
        **dict.fromkeys(("SymbolicTensor", "Tensor"), "SYMBOLIC"),
        **dict.fromkeys(("TensorShape", "_TupleWrapper"), "SEQUENCE"),
        **dict.fromkeys(("RaggedTensor", "SparseTensor", "IndexedSlices"), "RECORD"),
        **dict.fromkeys(("Function", "ConcreteFunction"), "CODE"),
        "_DictWrapper": "MAPPING",
        "Undefined": "UNASSIGNED",
    },
}


def _library_bases(value: Any) -> set[str]:
    packages = ("tensorflow", "keras", "tf_keras", "pandas", "pathlib")
    return {base.__name__ for base in type(value).__mro__ if str(base.__module__).partition(".")[0] in packages}


def graph_being_built() -> Any:
    """None in eager code."""
    return None if __getattr__("context").executing_eagerly() else __getattr__("ops").get_default_graph()


def is_pipeline(graph: Any) -> bool:
    """Whether tf.data runs it. The scans and reductions that AutoGraph makes of loops are part of the step."""
    name = getattr(graph, "name", "")
    return name.startswith("Dataset_") and not name.startswith(("Dataset_scan", "Dataset_reduce"))


def is_computed(result: Any) -> bool:
    """False for what a layer returns while Keras only works out shapes, or when it has raised an error."""
    first = result[0] if isinstance(result, (list, tuple)) and result else result
    return result is not None and "KerasTensor" not in _library_bases(first)


def variable_behind(variable: Any) -> Any:
    """TensorFlow's own, behind that of Keras, of mixed precision or of a strategy."""
    for name in ("_value", "_variable", "_primary"):
        inner = vars(variable).get(name)
        variable = variable if inner is None else inner
    return variable


def parts_of_composite(value: Any) -> dict[str, Any]:
    """The tensors that a sparse or ragged one is made of. Reading them runs no op."""
    bases = _library_bases(value)
    if "RaggedTensor" in bases:
        return {"values": value.values, "row_splits": value.row_splits}
    is_sparse = not bases.isdisjoint(("SparseTensor", "IndexedSlices"))
    return {name: getattr(value, name) for name in ("indices", "values", "dense_shape")} if is_sparse else {}


def parts_of_keras_object(value: Any) -> dict[str, Any]:
    """What users look for in a layer, a model or an optimizer, and Keras keeps under a private name."""
    bases = _library_bases(value)
    if "Model" in bases:
        return {"layers": value.layers}
    held = vars(value) if not bases.isdisjoint(("Layer", "BaseOptimizer", "_BaseOptimizer")) else {}
    return {name: held[f"_{name}"] for name in ("kernel", "embeddings", "iterations") if f"_{name}" in held}


def is_series(value: Any) -> bool:
    return "Series" in _library_bases(value)


def is_indexer(value: Any) -> bool:
    """Whether it is the `loc` or `iloc` of a Series or a DataFrame."""
    return "_LocationIndexer" in _library_bases(value)


def columns_of(value: Any) -> dict[Any, Any] | None:
    return dict(value.items()) if "DataFrame" in _library_bases(value) else None


def short_text_of(value: Any, type_of: Callable[[Any], str]) -> str | None:
    bases, name = _library_bases(value), type(value).__name__
    if not bases.isdisjoint(("KerasTensor", "TensorSpec", "DataFrame")):
        return f"{name} {value.shape if 'DataFrame' in bases else type_of(value)}"
    if not bases.isdisjoint(("Layer", "Module", "DType", "Operation")):
        return f'{name} "{value.name}"'
    return str(value) if "PurePath" in bases else None
