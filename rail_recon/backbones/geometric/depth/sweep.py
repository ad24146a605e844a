"""Semi-global matching along the columns of three polar pictures.

Costs are carried outward and inward through the rows, spreading to neighbouring columns as they go. Each step expects
the change of shift that a surface parallel to the line of travel would show: the ground, a platform, a tunnel's wall.
Inner loops run over a row's columns in 16-bit integers, which compilers turn into wide vector instructions.
"""

import numpy as np
from numpy import int16, uint8, uint16

from rail_recon.arrays import Array, compiled

WORST_MATCH = 40
"""A difference in grey counts no more than this: a point may be hidden in one of the pictures."""
STEP_COST, JUMP_COST = 14, 110
OFF_GROUND_COST = 8
"""Sleepers match just as well one sleeper off, which would lift or sink the track bed: the ground is preferred."""
MAX_SHIFTS = 128
"""A shift shares 16 bits with its cost, so that one minimum finds both."""


@compiled
def sweep(
    key: Array, near: Array, far: Array, near_rows: Array, far_rows: Array, slopes: Array, ground: Array
) -> tuple[Array, Array]:
    """The best shift for each cell of `key`, and whether that cell is also the best for its partner in `far`.

    At shift d, row r of `key` meets row r + far_rows[d] of `far` and row 2 r + near_rows[d] of `near`, which has
    rows at half the pitch. slopes[d] is the expected growth of the shift from row to row, in sixteenths.
    ground[r] is (2, columns): the least and the greatest shift that the ground may have.
    """
    rows, columns = key.shape
    count = len(far_rows)
    outward = np.empty((rows, count, columns), uint8)
    costs, totals = np.zeros((count, columns), int16), np.zeros((count, columns), int16)
    carried, messages = np.zeros((count, columns), int16), np.zeros((count, columns), int16)
    scratch = np.zeros(columns, int16)
    for row in range(rows):
        _match(key[row], near[2 * row :], far[row:], near_rows, far_rows, ground[row], scratch, costs)
        _carry(messages, slopes, -1, scratch, carried)
        _relax(costs, carried, scratch, messages)
        for d in range(count):
            stored, own, inherited = outward[row, d], costs[d], carried[d]
            for i in range(columns):
                stored[i] = uint8(own[i] + inherited[i])

    shifts, best = np.empty((rows, columns), np.float32), np.empty((rows, columns), uint16)
    best_for_far = np.full(far.shape, 0xFFFF, uint16)
    messages[:] = 0
    for row in range(rows - 1, -1, -1):
        _match(key[row], near[2 * row :], far[row:], near_rows, far_rows, ground[row], scratch, costs)
        _carry(messages, slopes, 1, scratch, carried)
        _relax(costs, carried, scratch, messages)
        _choose(outward[row], carried, far_rows, totals, best[row], best_for_far[row:])
        for i in range(columns):
            d = best[row, i] % MAX_SHIFTS
            below, at, above = totals[max(d - 1, 0), i], totals[d, i], totals[min(d + 1, count - 1), i]
            shifts[row, i] = d + (below - above) / (2 * max(below - at, above - at, 1)) * (0 < d < count - 1)

    mutual = np.empty((rows, columns), np.bool_)
    for row in range(rows):
        for i in range(columns):
            d = int(best[row, i] % MAX_SHIFTS)
            mutual[row, i] = abs(int(best_for_far[row + far_rows[d], i] % MAX_SHIFTS) - d) <= 1 and d < count - 1
    return shifts, mutual


@compiled
def _match(
    key: Array, near: Array, far: Array, near_rows: Array, far_rows: Array, ground: Array, scratch: Array, costs: Array
) -> None:
    """One row's cost (shifts, columns), averaged over five columns."""
    least, greatest = ground[0, 2:], ground[1, 2:]
    for d in range(len(costs)):
        a, b, cost = near[near_rows[d]], far[far_rows[d]], costs[d, 2:]
        for i in range(len(key)):
            to_near = uint8(max(key[i], a[i]) - min(key[i], a[i]))
            to_far = uint8(max(key[i], b[i]) - min(key[i], b[i]))
            scratch[i] = min(to_near, uint8(WORST_MATCH)) + min(to_far, uint8(WORST_MATCH))
        for i in range(len(key) - 4):
            mismatch = int16(scratch[i] + scratch[i + 1] + scratch[i + 2] + scratch[i + 3] + scratch[i + 4]) >> 2
            cost[i] = mismatch + OFF_GROUND_COST * ((int16(d) < least[i]) | (int16(d) > greatest[i]))


@compiled
def _carry(messages: Array, slopes: Array, toward: int, scratch: Array, carried: Array) -> None:
    """The last row's messages as this row meets them: moved by the expected slope and spread sideways."""
    count, columns = messages.shape
    for d in range(count):
        same, other, spread = messages[d], messages[min(max(d + toward, 0), count - 1)], carried[d, 2:]
        share, rest = int16(slopes[d]), int16(16 - slopes[d])
        for i in range(columns):
            scratch[i] = same[i] * rest + other[i] * share
        for i in range(columns - 4):
            spread[i] = int16(scratch[i] + 2 * scratch[i + 2] + scratch[i + 4] + 32) >> 6


@compiled
def _relax(costs: Array, carried: Array, least: Array, messages: Array) -> None:
    """What each shift costs the next row: its own path, or a step or a jump from a cheaper one."""
    count, columns = costs.shape
    least[:] = 0x3FFF
    for d in range(count):
        cost, inherited = costs[d], carried[d]
        for i in range(columns):
            least[i] = min(least[i], int16(cost[i] + inherited[i]))
    for d in range(count):
        lower, upper = max(d - 1, 0), min(d + 1, count - 1)
        c0, c1, c2, i0, i1, i2 = costs[lower], costs[d], costs[upper], carried[lower], carried[d], carried[upper]
        message = messages[d]
        for i in range(columns):
            step = int16(min(int16(c0[i] + i0[i]), int16(c2[i] + i2[i])) + STEP_COST)
            message[i] = min(int16(min(int16(c1[i] + i1[i]), step) - least[i]), int16(JUMP_COST))


@compiled
def _choose(outward: Array, inward: Array, far_rows: Array, totals: Array, best: Array, best_for_far: Array) -> None:
    best[:] = 0xFFFF
    for d in range(len(totals)):
        a, b, total, partner = outward[d], inward[d], totals[d], best_for_far[far_rows[d]]
        for i in range(len(best)):
            total[i] = a[i] + b[i]
        for i in range(len(best)):
            packed = uint16(total[i] * MAX_SHIFTS + d)
            best[i], partner[i] = min(best[i], packed), min(partner[i], packed)
