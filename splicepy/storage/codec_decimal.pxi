# Taking Decimals apart and making them. Invariant: both are exact, and neither reads nor changes
# the thread's decimal context.

cdef enum:
    # Far beyond numeric's own range. It bounds the zeros that a damaged key can ask for.
    MAX_EXPONENT = 1_000_000
    MAX_SHORT_DIGITS = 18  # Any coefficient this long fits an int64.
    MAX_SHORT_SCALE = 0xEF
    RECENT_BITS = 12

cdef enum Form:
    FINITE, INFINITE, NOT_A_NUMBER

cdef struct Digits:
    # The value is the integer spelt by the digits, divided by 10**scale.
    Form form
    bint negative
    const char* first  # The first digit that is not zero.
    Py_ssize_t count  # 0 for zero.
    Py_ssize_t before_point  # Digits from this one on stand one character later.
    int64_t scale

cdef object EXACT = Context(
    prec=MAX_PREC, rounding=ROUND_HALF_EVEN, Emin=MIN_EMIN, Emax=MAX_EMAX, clamp=0, traps=[]
)
cdef object parse_decimal = EXACT.create_decimal
cdef object multiply = EXACT.multiply
cdef object spell_decimal = EXACT.to_sci_string
cdef object INFINITY = Decimal("Infinity")
cdef object MINUS_INFINITY = Decimal("-Infinity")
cdef tuple UNITS = tuple([parse_decimal(f"1E-{scale}") for scale in range(MAX_SHORT_SCALE + 1)])

# Prices, rates and quantities repeat, and finding a Decimal is far cheaper than making one.
# Each slot starts out holding zero. The GIL keeps a slot's three parts in step.
cdef int64_t recent_coefficients[1 << RECENT_BITS]
cdef uint8_t recent_scales[1 << RECENT_BITS]
cdef list recent_decimals = [Decimal(0)] * (1 << RECENT_BITS)


cdef str split_decimal(value, Digits* digits):
    """Fill in `digits`, which point into the text returned: keep it while they are in use."""
    if not isinstance(value, Decimal):
        wrong_type(value, "a Decimal")
    cdef str text = spell_decimal(value)
    cdef const char* at = PyUnicode_AsUTF8AndSize(text, NULL)
    digits[0] = Digits(FINITE, at[0] == c"-", NULL, 0, PY_SSIZE_T_MAX, 0)
    at += digits.negative
    if not c"0" <= at[0] <= c"9":
        digits.form = INFINITE if at[0] == c"I" else NOT_A_NUMBER
        return text
    cdef bint in_fraction = False
    while at[0] == c"." or c"0" <= at[0] <= c"9":
        if at[0] == c".":
            in_fraction = True
            if digits.count:
                digits.before_point = digits.count
        else:
            digits.scale += in_fraction
            if digits.count == 0:
                digits.first = at
            digits.count += digits.count > 0 or at[0] != c"0"
        at += 1
    if at[0]:
        digits.scale -= strtoll(at + 1, NULL, 10)
    if not (-MAX_EXPONENT <= digits.scale <= MAX_EXPONENT) or (
        digits.count - digits.scale > MAX_EXPONENT
    ):
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error("value overflows numeric format")
    return text


cdef inline int digit_at(const Digits* digits, Py_ssize_t index) noexcept:
    """A digit, counting from the most significant; 0 outside them."""
    if index < 0 or index >= digits.count:
        return 0
    return digits.first[index + (index >= digits.before_point)] - c"0"


cdef inline object short_decimal(int64_t coefficient, uint8_t scale):
    cdef uint64_t mixed = (<uint64_t>coefficient + (<uint64_t>scale << 40)) * 0x9E3779B97F4A7C15ULL
    cdef Py_ssize_t slot = mixed >> (64 - RECENT_BITS)
    if recent_coefficients[slot] == coefficient and recent_scales[slot] == scale:
        return recent_decimals[slot]
    value = multiply(coefficient, UNITS[scale])
    recent_coefficients[slot] = coefficient
    recent_scales[slot] = scale
    recent_decimals[slot] = value
    return value


cdef object spelt_decimal(bint negative, Output digits, int64_t scale):
    """The Decimal whose coefficient is the ASCII digits in `digits`."""
    cdef int64_t coefficient = 0
    cdef Py_ssize_t i
    if digits.size <= MAX_SHORT_DIGITS and 0 <= scale <= MAX_SHORT_SCALE:
        for i in range(digits.size):
            coefficient = coefficient * 10 + (digits.data[i] - c"0")
        return short_decimal(-coefficient if negative else coefficient, <uint8_t>scale)
    return parse_decimal(f"{'-' if negative else ''}0{digits.finish().decode('ascii')}E{-scale}")


cdef inline int spell_pair(Output digits, int pair) except -1:
    if pair > 99:
        damaged("a numeric has a bad digit")
    digits.byte(c"0" + pair // 10)
    return digits.byte(c"0" + pair % 10)
