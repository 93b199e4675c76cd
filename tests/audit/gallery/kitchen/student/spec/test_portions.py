from portions import scale


def test_more_guests_need_more():
    assert scale(200, 4, 6) == 300
