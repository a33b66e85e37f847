"""A vector of 16 float32 lanes for Numba, with ordinary arithmetic.

LLVM lowers the type to whatever the processor has (one AVX-512 register, two of AVX2, four of NEON),
so each kernel is written once. A plain number beside a vector is spread over all lanes.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from ugs_nerfstudio.kernels.jit import inline

type Lanes = Any
type Mask = Any
type Triple = tuple[Lanes, Lanes, Lanes]

LANES = 16
LOG2_E = math.log2(math.e)

INT32 = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(INT32, LANES)
FLAGS = ir.VectorType(ir.IntType(1), LANES)


class VectorType(types.Type):
    pass


lanes_type, mask_type = VectorType("Lanes"), VectorType("Mask")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, FLOATS if kind == lanes_type else FLAGS)


def shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(order)), list(order)))


def broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, vector, vector, [0] * LANES)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, VectorType)
            else broadcast(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return lower


def _operator(function: Any, result: Any, emit: Callable[..., Any]) -> None:
    def typer(a: Any, b: Any) -> Any:
        return result if isinstance(a, VectorType) or isinstance(b, VectorType) else None

    type_callable(function)(lambda _: typer)
    for operands in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *operands)(_lowering(emit))


def _function(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function of (builder, *vectors) into one that kernels call with the vectors alone."""

    def define(emit: Callable[..., Any]) -> Any:
        type_callable(emit)(lambda _: lambda a=None, b=None, c=None: result)
        lower_builtin(emit, types.VarArg(types.Any))(_lowering(emit))
        return emit

    return define


def _fusable(instruction: str) -> Callable[..., Any]:
    # Only multiply-adds are fused. Nothing is reordered, so the results repeat bit for bit.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _operator(getattr(operator, _name), lanes_type, _fusable(_instruction))
    _operator(getattr(operator, f"i{_name}"), lanes_type, _fusable(_instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _operator(getattr(operator, _name), mask_type, _comparison(_sign))
_operator(operator.and_, mask_type, lambda builder, a, b: builder.and_(a, b))
type_callable(operator.neg)(lambda _: lambda a: a if a == lanes_type else None)
lower_builtin(operator.neg, VectorType)(_lowering(lambda builder, a: builder.fneg(a)))


@_function(lanes_type)
def spread(builder: Any, number: Lanes) -> Lanes:
    return number


@_function(lanes_type)
def lane_numbers(builder: Any) -> Lanes:
    return FLOATS([float(lane) for lane in range(LANES)])


@_function(lanes_type)
def where(builder: Any, mask: Mask, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return builder.select(mask, chosen, otherwise)


@_function(lanes_type)
def absolute(builder: Any, a: Lanes) -> Lanes:
    return call_llvm(builder, "llvm.fabs.v16f32", FLOATS, a)


@_function(lanes_type)
def sqrt(builder: Any, a: Lanes) -> Lanes:
    return call_llvm(builder, "llvm.sqrt.v16f32", FLOATS, a)


@_function(lanes_type)
def floor(builder: Any, a: Lanes) -> Lanes:
    return call_llvm(builder, "llvm.floor.v16f32", FLOATS, a)


@_function(lanes_type)
def times_power_of_two(builder: Any, a: Lanes, whole: Lanes) -> Lanes:
    exponent = builder.shl(builder.fptosi(whole, INTEGERS), INTEGERS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(a, INTEGERS), exponent), FLOATS)


@_function(lanes_type)
def _bits_as_number(builder: Any, a: Lanes) -> Lanes:
    return builder.sitofp(builder.bitcast(a, INTEGERS), FLOATS)


@_function(types.boolean)
def any_lane(builder: Any, mask: Mask) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(LANES)(0))


@_function(types.int64)
def pack_bytes(builder: Any, a: Lanes) -> Any:
    """The first eight lanes, each a whole number below 256, as the bytes of one integer."""
    integers = builder.fptosi(shuffle(builder, a, a, range(8)), ir.VectorType(INT32, 8))
    return builder.bitcast(builder.trunc(integers, ir.VectorType(ir.IntType(8), 8)), ir.IntType(64))


@inline
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Gives `b` where `a` is NaN, as `minimum` does."""
    return where(a > b, a, b)


@inline
def minimum(a: Lanes, b: Lanes) -> Lanes:
    return where(a < b, a, b)


@inline
def clamp(a: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return minimum(maximum(a, low), high)


@inline
def exp2(power: Lanes) -> Lanes:
    """Within 4e-6 of 2 ** power for powers from -60 to 126. The floor keeps clear of slow denormals."""
    power = maximum(power, -60)
    whole = floor(power)
    x = power - whole
    fraction = 1 + x * (0.69304484 + x * (0.24128022 + x * (0.05224246 + x * 0.01342668)))
    return times_power_of_two(fraction, whole)


@inline
def exp(power: Lanes) -> Lanes:
    return exp2(minimum(power * LOG2_E, 60))


@inline
def log2_or_more(a: Lanes) -> Lanes:
    """At most 0.09 above log2(a): the bits of a float follow its logarithm."""
    return _bits_as_number(a) * 2.0**-23 - 126.91


@inline
def dot(a: Triple, b: Triple) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def scaled(a: Triple, factor: Lanes) -> Triple:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def mixed(a: Triple, a_factor: Lanes, b: Triple, b_factor: Lanes) -> Triple:
    return (
        a[0] * a_factor + b[0] * b_factor,
        a[1] * a_factor + b[1] * b_factor,
        a[2] * a_factor + b[2] * b_factor,
    )
