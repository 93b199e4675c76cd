from typing import NamedTuple


class Slot(NamedTuple):
    start: int
    end: int


def merge(slots):
    """The same busy time, as sorted slots that neither overlap nor touch."""
    merged = []
    for slot in sorted(slots):
        if merged and slot.start <= merged[-1].end:
            merged[-1] = Slot(merged[-1].start, slot.end)
        else:
            merged.append(slot)
    return merged


def free_slots(bookings, day):
    """The parts of `day` that no booking covers."""
    free, start = [], day.start
    for busy in merge(bookings):
        if start < min(busy.start, day.end):
            free.append(Slot(start, min(busy.start, day.end)))
        start = max(start, busy.end)
    if start < day.end:
        free.append(Slot(start, day.end))
    return free
