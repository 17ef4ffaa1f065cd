"""A run of element-wise operations and their reductions, as a program for one kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

from sparkdl import _kernels
from sparkdl.graph import Emitter, Ending, Primitive, Shape, View
from sparkdl.primitives.elementwise import CEILINGS
from sparkdl.primitives.reductions import Reduce

Instruction = tuple[str, tuple[int, ...]]  # a function, and the slots of its operands

MOST_INPUTS, MOST_OUTPUTS, MOST_INSTRUCTIONS = 16, 8, 256

_OPCODES = {name: i for i, name in enumerate(_kernels.instruction_names())}
_REDUCTIONS = {"sum": 1, "mean": 1, "max": 2, "min": 3}


@dataclass(frozen=True)
class Fused(Primitive):
    """Slots are numbered through the operands, the constants, the streams of noise and the
    instructions. Each result is a slot, stored at `shape` or reduced.

    Operand number `after`, if any, is what the kernel just before has made. That kernel takes the
    program as its epilogue if it can. `alone` says that nothing else reads that operand.
    """

    shape: Shape
    constants: tuple[float, ...]
    streams: tuple[int, ...]
    code: tuple[Instruction, ...]
    results: tuple[int, ...]
    reductions: tuple[Reduce | None, ...]
    after: int | None = None
    alone: bool = False

    def lower(self, emit: Emitter, *given: View) -> Sequence[View]:
        operands = [each.broadcast(self.shape) for each in given]
        if self.after is not None and (ending := emit.ending):
            made = operands[self.after]
            if self._in_registers(emit, ending, operands, made):
                return [made]
            if ending.programs and (stored := self._on_blocks(emit, ending, operands, made)):
                return stored
        return self._apart(emit, operands)

    def _apart(self, emit: Emitter, operands: list[View]) -> list[View]:
        # Channels-last beats the default order, since it is some neighbour's choice.
        order = max([x.order for x in operands if 0 not in x.steps], default=None)
        operands = [emit.dense(x, order) if _crosses(x, order) else x for x in operands]
        results, outputs = [], []
        for i, reduction in enumerate(self.reductions):
            if reduction is None:
                results.append(emit.over(emit.result(i, order), *operands))
                outputs.append(results[-1])
            else:
                kept = emit.new(reduction.kept(self.shape), order)
                results.append(emit.reshaped(kept, emit.results[i].shape))
                outputs.append(kept.broadcast(self.shape))
        emit.call(
            "fused",
            **self._arguments(emit, operands, outputs),
            reductions=tuple(_REDUCTIONS[each.kind] if each else 0 for each in self.reductions),
            scales=tuple(each.scale(self.shape) if each else 1 for each in self.reductions),
        )
        return results

    def _in_registers(
        self, emit: Emitter, ending: Ending, operands: list[View], made: View
    ) -> bool:
        """Whether the program is a sum with one array, a relu or its gradient, or both in turn, and
        has so become arguments of the last call."""
        arguments = emit.calls[-1].arguments
        out, slot = arguments[ending.out], self.after
        assert isinstance(out, View)
        alike = {
            i: View(x.buffer, x.offset, out.shape, out.strides)
            for i, x in enumerate(operands)
            if x.steps == made.steps and i != self.after
        }
        steps: dict[str, object] = {}
        first = len(operands) + len(self.constants) + len(self.streams)
        for result, (function, slots) in enumerate(self.code, first):
            other, gate = sum(slots) - (slot or 0), function.removesuffix("_gradient")
            if slot not in slots or "ceiling" in steps:
                return False
            if function == "add" and other in alike and not steps:
                steps["addend"] = alike[other]
            elif function in CEILINGS:
                steps |= {"relu": True, "ceiling": CEILINGS[function]}
            elif gate in CEILINGS and slots[0] in alike:
                steps |= {"gate": alike[slots[0]], "ceiling": CEILINGS[gate]}
            else:
                return False
            slot = result
        taken = (
            self.alone and self.results == (slot,) and steps.keys() <= {*ending.steps, "ceiling"}
        )
        arguments |= steps if taken else {}
        return taken

    def _on_blocks(
        self, emit: Emitter, ending: Ending, operands: list[View], made: View
    ) -> list[View] | None:
        arguments = emit.calls[-1].arguments
        out = arguments[ending.out]
        assert isinstance(out, View)
        folded = [x.try_reshape(out.shape) for x in operands if not _crosses(x, None)]
        if len(folded) < len(operands) or None in folded:
            return None
        results = [emit.over(emit.result(i), made) for i in range(len(self.results))]
        arguments |= self._arguments(emit, folded, [y.reshape(*out.shape) for y in results])
        return results

    def _arguments(
        self, emit: Emitter, inputs: Sequence[View | None], outputs: Sequence[View]
    ) -> dict[str, object]:
        code = [n for name, slots in self.code for n in (_OPCODES[name], *slots, 0, 0)[:4]]
        return {
            **{f"in{i}": view for i, view in enumerate(inputs)},
            **{f"out{i}": view for i, view in enumerate(outputs)},
            "constants": self.constants or None,
            "streams": self.streams or None,
            "key": emit.key if self.streams else None,
            "code": tuple(code) or None,
            "results": self.results,
        }


def _crosses(x: View, order: Shape | None) -> bool:
    """Whether `x` is contiguous across the direction of the work. A copy turns it faster."""
    steps = (x.permute(order) if order else x).steps
    return 1 in steps and steps[-1] != 1 and 0 not in steps
