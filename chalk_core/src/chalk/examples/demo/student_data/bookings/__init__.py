"""When a room is free. Times are minutes after midnight."""

from bookings.slots import Slot, free_slots, merge

__all__ = ["Slot", "free_slots", "merge"]
