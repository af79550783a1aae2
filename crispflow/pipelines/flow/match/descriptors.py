"""Dense 8-bit descriptors, and the distance between two of them."""

from typing import Any

import cv2
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from crispflow.ops.kernels import parallel_range, vector_kernel

_ORIENTATIONS = 8
GRADIENT_BYTES = 9 * _ORIENTATIONS
DESCRIPTOR_BYTES = GRADIENT_BYTES + 8 * 3
_ANGLES = np.arange(_ORIENTATIONS) * 2 * np.pi / _ORIENTATIONS
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)


def describe(lab: np.ndarray, cell: int, colour: float, chroma: float, noise: float) -> np.ndarray:
    """A descriptor for each pixel of an ``(H, W, 3)`` float32 Lab image: ``(H, W, 96)`` uint8.

    Like SIFT, it holds 8 gradient orientations in each of 3x3 cells, normalised together. The mean
    colours of the outer cells follow, which still tell surfaces apart where blur has erased the texture.

    Args:
        cell: the cells' spacing in pixels.
        colour: descriptor units for one Lab unit.
        chroma: the weight of colour gradients against those of lightness, since cameras' noise is mostly colour.
        noise: gradients well below this, in Lab units a pixel, are not stretched to full length.
    """
    height, width = lab.shape[:2]
    padded = cv2.copyMakeBorder(lab, *[cell + 1] * 4, cv2.BORDER_REPLICATE)
    oriented = np.empty((height + 2 * cell, width + 2 * cell, _ORIENTATIONS), np.float32)
    parallel_range(_orient, len(oriented), padded, np.float32(chroma), _DIRECTIONS, oriented)
    window = (2 * cell - 1, 2 * cell - 1)
    cells = cv2.GaussianBlur(oriented, window, cell / 2, dst=oriented)
    # Lightness counts half, because it is what changes when exposure or shadows do.
    weighted = cv2.transform(padded, np.column_stack([np.diag([colour / 2, colour, colour]), [0, 128, 128]]))
    colours = cv2.GaussianBlur(weighted, window, cell / 2).clip(0, 255).astype(np.uint8)[1:-1, 1:-1]
    descriptors = np.empty((height, width, DESCRIPTOR_BYTES), np.uint8)
    floor = np.float32(GRADIENT_BYTES * noise**2)
    parallel_range(_gather, height, cells, np.ascontiguousarray(colours), cell, floor, descriptors)
    return descriptors


@vector_kernel
def _orient(
    start: int, stop: int, lab: np.ndarray, chroma: float, directions: np.ndarray, oriented: np.ndarray
) -> None:
    for y in range(start, stop):
        for x in range(oriented.shape[1]):
            dx = dy = strongest = np.float32(0)
            for channel in range(3):
                weight = chroma if channel else np.float32(1)
                across = weight * (lab[y + 1, x + 2, channel] - lab[y + 1, x, channel])
                down = weight * (lab[y + 2, x + 1, channel] - lab[y, x + 1, channel])
                energy = across * across + down * down
                if energy > strongest:
                    dx, dy, strongest = across, down, energy
            # Subtracting from the cosine narrows each orientation bin to its own and its neighbours' sectors.
            lowered = np.float32(0.5) * np.sqrt(strongest)
            for bin_ in range(_ORIENTATIONS):
                response = dx * directions[0, bin_] + dy * directions[1, bin_] - lowered
                oriented[y, x, bin_] = max(response, np.float32(0))


@vector_kernel
def _gather(
    start: int, stop: int, cells: np.ndarray, colours: np.ndarray, cell: int, floor: float, out: np.ndarray
) -> None:
    values = np.empty(GRADIENT_BYTES, np.float32)
    for y in range(start, stop):
        for x in range(out.shape[1]):
            descriptor = out[y, x]
            slot = GRADIENT_BYTES
            for index in range(9):
                row, column = np.uint64(y + index // 3 * cell), np.uint64(x + index % 3 * cell)
                for bin_ in range(_ORIENTATIONS):
                    values[index * _ORIENTATIONS + bin_] = cells[row, column, bin_]
                if index != 4:
                    for channel in range(3):
                        descriptor[slot + channel] = colours[row, column, channel]
                    slot += 3
            energy = floor
            for index in range(GRADIENT_BYTES):
                energy += values[index] * values[index]
            scale = np.float32(400) / np.sqrt(energy)
            for index in range(GRADIENT_BYTES):
                descriptor[index] = np.int32(min(values[index] * scale, np.float32(127)))


@intrinsic
def distance(_context: Any, first: Any, _first_pixel: Any, second: Any, _second_pixel: Any) -> Any:
    """``distance(first, pixel, second, pixel)``: L1 between two descriptors, by flat pixel index.

    Written as portable vector IR, which LLVM lowers to ``psadbw`` on x86. From a plain loop it would not,
    because numba widens the sum to 64 bits.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = 32
        narrow, wide = ir.VectorType(ir.IntType(8), lanes), ir.VectorType(ir.IntType(32), lanes)
        add_lanes = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(wide.element, [wide]), f"llvm.vector.reduce.add.v{lanes}i32"
        )

        def load(argument: int, offset: int) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
            pixel = arguments[argument + 1]
            position = builder.add(builder.mul(pixel, pixel.type(DESCRIPTOR_BYTES)), pixel.type(offset))
            pointer = builder.bitcast(builder.gep(array.data, [position]), narrow.as_pointer())
            return builder.zext(builder.load(pointer, align=1), wide)

        total = wide.element(0)
        for offset in range(0, DESCRIPTOR_BYTES, lanes):
            difference = builder.sub(load(0, offset), load(2, offset))
            negative = builder.icmp_signed("<", difference, wide(None))
            absolute = builder.select(negative, builder.sub(wide(None), difference), difference)
            total = builder.add(total, builder.call(add_lanes, [absolute]))
        return total

    return types.int32(first, types.intp, second, types.intp), generate
