from bookings import Slot, free_slots, merge


def test_overlapping_slots_become_one():
    assert merge([Slot(60, 120), Slot(90, 150)]) == [Slot(60, 150)]


def test_an_empty_day_is_free():
    assert free_slots([], Slot(480, 1020)) == [Slot(480, 1020)]
