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
STILL_GROUND_COST = 25
"""Rails and streaks of blur match best where they are, but the ground does not stand still."""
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
    costs, paths = np.empty((count, columns), int16), np.empty((count, columns), int16)
    totals, messages = np.empty((count, columns), int16), np.zeros((count, columns), int16)
    padded, least = np.zeros((2, columns + 4), int16), np.empty(columns, int16)
    for row in range(rows):
        _match(key[row], near[2 * row :], far[row:], near_rows, far_rows, ground[row], padded, costs)
        _extend(messages, costs, slopes, -1, padded, paths, least)
        _relax(paths, least, messages)
        for d in range(count):
            for i in range(columns):
                outward[row, d, i] = uint8(paths[d, i])

    shifts, best = np.empty((rows, columns), np.float32), np.empty((rows, columns), uint16)
    best_for_far = np.full(far.shape, 0xFFFF, uint16)
    messages[:] = 0
    for row in range(rows - 1, -1, -1):
        _match(key[row], near[2 * row :], far[row:], near_rows, far_rows, ground[row], padded, costs)
        _extend(messages, costs, slopes, 1, padded, paths, least)
        _relax(paths, least, messages)
        _choose(outward[row], paths, costs, far_rows, totals, best[row], best_for_far[row:])
        for i in range(columns):
            d = best[row, i] & (MAX_SHIFTS - 1)
            below, at, above = totals[max(d - 1, 0), i], totals[d, i], totals[min(d + 1, count - 1), i]
            shifts[row, i] = d + (below - above) / (2 * max(below - at, above - at, 1)) * (0 < d < count - 1)

    mutual = np.empty((rows, columns), np.bool_)
    for row in range(rows):
        for i in range(columns):
            d = best[row, i] & (MAX_SHIFTS - 1)
            partner = best_for_far[row + far_rows[d], i] & (MAX_SHIFTS - 1)
            mutual[row, i] = abs(partner - d) <= 1 and d < count - 1
    return shifts, mutual


@compiled
def _match(
    key: Array, near: Array, far: Array, near_rows: Array, far_rows: Array, ground: Array, padded: Array, costs: Array
) -> None:
    """One row's costs (shifts, columns), each averaged over five columns."""
    for d in range(len(costs)):
        a, b, off_ground = near_rows[d], far_rows[d], int16(STILL_GROUND_COST if d <= 2 else OFF_GROUND_COST)
        for i in range(len(key)):
            to_near = uint8(max(key[i], near[a, i]) - min(key[i], near[a, i]))
            to_far = uint8(max(key[i], far[b, i]) - min(key[i], far[b, i]))
            padded[0, i + 2] = min(to_near, uint8(WORST_MATCH)) + min(to_far, uint8(WORST_MATCH))
        for i in range(len(key)):
            five = int16(padded[0, i] + padded[0, i + 1] + padded[0, i + 2] + padded[0, i + 3] + padded[0, i + 4])
            costs[d, i] = (five >> 2) + off_ground * ((int16(d) < ground[0, i]) | (int16(d) > ground[1, i]))


@compiled
def _extend(
    messages: Array, costs: Array, slopes: Array, toward: int, padded: Array, paths: Array, least: Array
) -> None:
    """Add this row's costs to the last row's messages, moved by the expected slope and spread sideways."""
    count, columns = messages.shape
    for i in range(columns):
        least[i] = 0x3FFF
    for d in range(count):
        other, share, rest = min(max(d + toward, 0), count - 1), int16(slopes[d]), int16(16 - slopes[d])
        for i in range(columns):
            padded[1, i + 2] = messages[d, i] * rest + messages[other, i] * share
        for i in range(columns):
            path = int16(costs[d, i] + (int16(padded[1, i] + 2 * padded[1, i + 2] + padded[1, i + 4] + 32) >> 6))
            paths[d, i], least[i] = path, min(least[i], path)


@compiled
def _relax(paths: Array, least: Array, messages: Array) -> None:
    """What each shift costs the next row: its own path, or a step or a jump from a cheaper one."""
    count, columns = paths.shape
    for d in range(count):
        lower, upper = max(d - 1, 0), min(d + 1, count - 1)
        for i in range(columns):
            step = int16(min(paths[lower, i], paths[upper, i]) + STEP_COST)
            messages[d, i] = min(int16(min(paths[d, i], step) - least[i]), int16(JUMP_COST))


@compiled
def _choose(
    outward: Array, inward: Array, costs: Array, far_rows: Array, totals: Array, best: Array, best_for_far: Array
) -> None:
    for i in range(len(best)):
        best[i] = 0xFFFF
    for d in range(len(totals)):
        partner = far_rows[d]
        for i in range(len(best)):
            totals[d, i] = outward[d, i] + inward[d, i] - costs[d, i]
        for i in range(len(best)):
            packed = uint16(totals[d, i] * MAX_SHIFTS + d)
            best[i], best_for_far[partner, i] = min(best[i], packed), min(best_for_far[partner, i], packed)
