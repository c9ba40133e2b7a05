"""Numba's dispatchers, made lazy, linked and cached by content. See `jit` for their use.

Numba copies a callee into each caller and optimises it again there, which for the formula
evaluator costs seconds per caller. A linked call goes through an address instead.
"""

import gc
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.pythonapi import PythonAPI
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys
from numba.core.types.misc import unliteral
from numba.np.numpy_support import as_dtype

from fitwell.numerics.fingerprint import Linked, definition, fingerprint
from fitwell.runtime.cache import announce_compiling, read_entry, write_entry

if hasattr(os, "register_at_fork"):
    # A child that was forked while another thread compiled would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _SubroutineLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Only the copies inside kernels ever run, so only they are optimised and made machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _SubroutineCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_compile = True
        self.state.library = _SubroutineLibrary(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Makes its copies of subroutines private, so that LLVM may drop their unused arguments.

    Numba passes each array as seven or more numbers, of which a loop uses two. On 50 rows, pushing
    the others takes as long as the arithmetic.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        super()._optimize_final_module()


class _KernelCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx  # which is this compilation's own copy
        context.get_python_api = partial(ReturnToPython, context)
        self.state.library = _KernelLibrary(context.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class Subroutine(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(_distinguished(function), None, options, _SubroutineCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Numba would compile another copy for each constant that is passed."""
        return super().get_call_template(tuple(map(unliteral, arguments)), keywords)

    def add_overload(self, compiled: Any) -> None:
        self.targetctx.insert_user_function(compiled.fndesc, compiled.fndesc, [compiled.library])
        self.overloads[compiled.signature.args] = compiled._replace(entry_point=compiled.fndesc)

    def _compile_for_args(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError(f"{self.__name__} is a subroutine, which only compiled code can call")


class Kernel(CPUDispatcher, Linked):  # type: ignore[misc]
    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        super().__init__(_distinguished(function), None, options, _KernelCompiler)
        self.argument_types = arguments
        self.symbol = f"{function.__module__}.{function.__qualname__}"
        self.address = 0
        self._can_compile = False  # or Numba would compile for whichever types a call has

    @cached_property
    def _fingerprint(self) -> tuple[str, list[Linked]]:
        parts = definition(self.py_func), self.argument_types, self.targetoptions
        digest, links = fingerprint(*parts)
        return digest, [link for link in links if link is not self]

    @property
    def callees(self) -> list["Kernel"]:
        return [link for link in self._fingerprint[1] if isinstance(link, Kernel)]

    def load(self) -> bool:
        """Make the kernel callable if that takes no compiling. Returns whether it is."""
        with global_compiler_lock:
            ready = not self.address and all(callee.load() for callee in self.callees)
            if ready and (entry := read_entry(self.entry_name())):
                # Numba's own cache would also import the whole compiler, which takes far longer.
                rtsys.initialize(self.targetctx)
                self._install(CompileResult._rebuild(self.targetctx, *pickle.loads(entry)))
            return bool(self.address)

    def link(self) -> object:
        """Make the kernel callable, by compiling it if need be."""
        with global_compiler_lock:
            if not self.address:
                name = self.entry_name()
                if not self.load():
                    announce_compiling()
                    with _without_collection():
                        compiled = self._compiler.compile(self.argument_types, None)
                    write_entry(name, _serialized(compiled))
                    for environment in _environments(compiled):
                        compiled.codegen.set_env(environment.env_name, environment)
                    self._install(compiled)
        return self.argument_types, self.result_type

    def entry_name(self) -> str:
        """The kernel's name in the cache. It depends on its callees' types but not their code."""
        digest, links = self._fingerprint
        key, _ = fingerprint(digest, [link.link() for link in links], _target())
        return f"{self.__module__}.{self.__name__}-{key}"

    def _install(self, compiled: Any) -> None:
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        binding.add_symbol(self.symbol, address)
        call = partial(call_symbol, self.symbol)
        self.targetctx.insert_func_defn([(call, self.py_func, self.argument_types)])
        self.result_type = compiled.signature.return_type
        self.add_overload(compiled)
        self.address = address

    # Numba calls these three: for a first call from Python, to type a call, and to emit one.

    def _search_new_conversions(self, *arguments: Any) -> Any:
        self.link()
        return super()._search_new_conversions(*arguments)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        self.link()
        return super().get_call_template(arguments, keywords)

    def get_overload(self, signature: Any) -> Any:
        return self.py_func

    def __reduce__(self) -> str:
        return str(self.__qualname__)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes many objects and hardly any garbage, so the cycle collector only slows it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _distinguished(function: Any) -> Any:
    """Symbols are named after functions, so the closures of one factory need different names."""
    if function.__closure__:
        function.__qualname__ += "_" + fingerprint(definition(function))[0]
    return function


@cache
def _target() -> str:
    """All that shapes machine code but the source: the processor, the compiler, its settings."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = int(config.OPT), config.BOUNDSCHECK, config.LOOP_VECTORIZE, config.SLP_VECTORIZE
    processor = cpu_target.target_context.codegen().magic_tuple()  # its name and its features
    return fingerprint(processor, versions, settings, Path(__file__).read_bytes())[0]


def _serialized(compiled: Any) -> bytes:
    if compiled.library.has_dynamic_globals:
        raise TypeError(f"{compiled.fndesc.qualname} holds an address, so it cannot be cached")
    (name, form, (machine_code, _)), *parts, _, reload_init, _ = compiled._reduce()
    # Numba keeps bitcode to copy into callers. Reading it is most of the time that loading takes,
    # and linked callers need only the names of the entry points.
    entries = compiled.fndesc.llvm_func_name, compiled.fndesc.llvm_cpython_wrapper_name
    names = binding.parse_assembly("\n".join(f'@"{entry}" = global i8 0' for entry in entries))
    library = name, form, (machine_code, names.as_bitcode())
    return pickle.dumps((library, *parts, "", reload_init, _environments(compiled)))


def _environments(compiled: Any) -> list[Any]:
    """What `print` in a subroutine needs. Those of Numba's functions would import their modules."""
    found = compiled._find_referenced_environments()
    return [env for env in found if not env.globals["__name__"].startswith("numba.")]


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
