def scale(grams, serves, guests):
    return grams * serves // guests
