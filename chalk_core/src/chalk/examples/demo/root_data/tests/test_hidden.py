from bookings import Slot, free_slots, merge

DAY = Slot(480, 1020)


def test_a_booking_inside_another_frees_nothing():
    assert free_slots([Slot(540, 720), Slot(600, 630)], DAY) == [Slot(480, 540), Slot(720, 1020)]


def test_several_bookings_inside_one():
    assert merge([Slot(20, 30), Slot(0, 100), Slot(50, 60), Slot(90, 110)]) == [Slot(0, 110)]


def test_touching_bookings_still_merge():
    assert merge([Slot(0, 10), Slot(10, 20), Slot(30, 40)]) == [Slot(0, 20), Slot(30, 40)]
