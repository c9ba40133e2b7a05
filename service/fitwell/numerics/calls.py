"""How kernels are called: by one another, and from Python.

Numba copies a callee into each caller and optimises it again there, which for the formula
evaluator costs seconds per caller. A linked call goes through an address instead.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.pythonapi import PythonAPI
from numba.np.numpy_support import as_dtype


class ReturnToPython(PythonAPI):  # type: ignore[misc]
    """Makes Python objects of a kernel's results without running any Python code.

    Numba runs some for each array and named tuple, to unpickle its class. A Ctrl-C that arrived
    during the kernel is raised there, where Numba checks for no error, and becomes a `SystemError`
    or a crash. Here the classes are constants of the kernel, and Ctrl-C waits for the return.
    """

    def from_native_value(self, kind: Any, value: Any, env_manager: Any = None) -> Any:
        def constant(item: Any) -> Any:
            return env_manager.read_const(env_manager.add_const(item))

        if isinstance(kind, types.BaseNamedTuple):
            members = super().from_native_value(types.Tuple(tuple(kind)), value, env_manager)
            make = constant(partial(tuple.__new__, kind.instance_class))
            named = self.call_function_objargs(make, [members])
            self.decref(members)
            return named
        if isinstance(kind, types.Array) and self.context.enable_nrt:
            classes = constant(kind.box_type), constant(as_dtype(kind.dtype))
            return self._array(kind, value, *classes)
        return super().from_native_value(kind, value, env_manager)

    def _array(self, kind: Any, value: Any, array_class: Any, dtype: Any) -> Any:
        """The call of Numba's runtime that its own `box_array` makes."""
        integer = ir.IntType(32)
        declared = ir.FunctionType(
            self.pyobj, [self.voidptr, self.pyobj, integer, integer, self.pyobj]
        )
        adapt = self._get_function(declared, name="NRT_adapt_ndarray_to_python_acqref")
        place = self.builder.bitcast(cgutils.alloca_once_value(self.builder, value), self.voidptr)
        arguments = [place, array_class, integer(kind.ndim), integer(int(kind.mutable)), dtype]
        array = self.builder.call(adapt, arguments)
        self.context.nrt.decref(self.builder, kind, value)
        return array


def call_symbol(symbol: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit a call of the kernel that has this name."""
    declared = context.call_conv.get_function_type(signature.return_type, signature.args)
    function = cgutils.get_or_insert_function(builder.module, declared, symbol)
    return _call(context, builder, function, signature.return_type, signature.args, values)


def call_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit a call of the kernel whose address is the first argument."""
    result, kinds = signature.return_type, signature.args[1:]
    declared = context.call_conv.get_function_type(result, kinds)
    function = builder.inttoptr(values[0], declared.as_pointer())
    return _call(context, builder, function, result, kinds, values[1:])


def _call(
    context: Any, builder: Any, function: Any, result: Any, kinds: Sequence[Any], values: Any
) -> Any:
    if not context.data_model_manager[result].contains_nrt_meminfo():
        values = [_lend(context, builder, *pair) for pair in zip(kinds, values, strict=True)]
    status, value = context.call_conv.call_function(builder, function, result, kinds, values)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return value


def _lend(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A value whose arrays have no owner, so that the callee spends no atomic counts on them."""
    if isinstance(kind, types.BaseTuple):
        for index, member in enumerate(kind):
            lent = _lend(context, builder, member, builder.extract_value(value, index))
            value = builder.insert_value(value, lent, index)
    elif isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    return value
