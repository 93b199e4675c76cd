from portions import scale


def test_up():
    assert scale(150, 2, 8) == 600


def test_down():
    assert scale(90, 3, 1) == 30
