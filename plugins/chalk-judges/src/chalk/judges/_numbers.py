"""Reading the one number that a text gives as its answer."""

import re
import unicodedata
from fractions import Fraction

MAX_TEXT = 100_000
_MAX_NUMBER = 1000

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SCALES = {
    "dozen": 12,
    "hundred": 100,
    "k": 10**3,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}

# Each turns a way of writing into a plainer one. They apply in this order.
_SPELLINGS = [
    (r"[\u2212\u2012\u2013]", "-"),
    (r"\u2044", "/"),
    (r"\\(?:times|cdot)|[\u00d7\u00b7\u22c5]", "*"),
    (r"\{([,.])\}", r"\1"),
    (r"\\[,; ]", " "),
    (r"\^ ?\{?\\circ\}?", ""),
    (r"([$\u20ac\u00a3][\d.,]{1,30})mn?\b(?!\$)", r"\1 million"),  # With no currency, it is metres.
    (r"([$\u20ac\u00a3][\d.,]{1,30})b\b(?!\$)", r"\1 billion"),
    (r"(?<=\d) ?bn\b", " billion"),
    (r"(?<=[{=]) ?- (?=[\d\\])", "-"),  # Elsewhere, a dash and a space may be a list's bullet.
    (r"\\!|\\left|\\right|\\?[$\u20ac\u00a3\u00a5]|\\[()\[\]]|`", ""),
    (r"\\%", "%"),
    (r"(?<=\d)\*\*(?=[-+]?\d)", "^"),
    (r"\*\*|__", ""),
    (r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]{0,200})\}", r"\1"),
    (r"\\[dt]?frac(\d)(\d)", r"\\frac{\1}{\2}"),
    (r"(?<=\d)(?=\\[dt]?frac)", " "),
    (r"\\[dt]?frac\{ ?([^{}]{1,200}?) ?\}\{ ?([^{}]{1,200}?) ?\}", r"\1/\2"),
    (r"\^[{(]([-+]?\d{1,4})[})]", r"^\1"),
    (r"(?<=[a-z])\^-?\d", ""),  # The power of a unit, as in m^2.
    (r"\b(?:minus|negative) (?=\d)", "-"),
]
_DIGITS = r"""(?:
    [1-9]\d{0,2} (?: (?:,\d{3}){1,333} | (?:,\d\d){1,9},\d{3} ) (?!,?\d) (?:\.\d+)?  # 1,234.5 and 12,34,567
  | [1-9]\d{0,2} (?:[ _']\d{3})+ (?!\d) (?:[.,]\d+)?                        # 1 234,5
  | [1-9]\d{0,2} (?: (?:\.\d{3})+ ,\d+ | (?:\.\d{3}){2,} (?!\d) )           # 1.234,5 and 1.234.567
  | \d+ (?: [.,]\d+ | \.(?=e[-+]?\d) )?
  | \.\d+
)"""
_NUMBER = re.compile(
    rf"""
    (?<![a-z\d]) (?: (?P<sign>[-+]) | (?<![a-z\d]\.) (?<!\.\.) )
    (?: (?P<based> 0x[\da-f]+ | 0b[01]+ | 0o[0-7]+ )
      | (?: (?P<whole>\d+) [ ] (?=\d+/\d) )?
        (?P<digits>{_DIGITS})
        (?: (?: e | [ ]?[*x][ ]?10\^ ) (?P<exponent>[-+]?\d+) | \^ (?P<power>[-+]?\d+) )?
        (?: [ ]?/[ ]? (?P<divisor_sign>-)? (?P<divisor>{_DIGITS}) )?
    )
    (?: (?P<percent> [ ]?% | [ ]per[ ]?cent\b )
      | (?P<scale> k | [ ](?:dozen|hundred|thousand|[mb]illion|trillion) ) \b
    )?
    """,
    re.VERBOSE,
)
_MARKED = re.compile(
    r"\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){0,500})\}|<answer>([^<]{0,500})</answer>"
    r"|(?:\banswer(?: is:?| ?[:=])|^####)\s{0,3}(.{1,500}?)(?=\. |$)",
    re.MULTILINE,
)
# With one of these, the number in the text is not the value of the text.
_CHANGES_THE_VALUE = re.compile(
    r"[<>\u2264\u2265\u2260\u221a\u03c0\u221e^]|!=|\\(?:[lgn]eq?|infty)\b|\d[ij]\b|\d\.\d"
    r"|(?<![a-z])(?:sqrt|pi|(?:log|ln|exp|sin|cos|tan)(?= ?[(\d{_]))(?![a-z])"
    r"|[\u00b1\u2030]|\\pm(?![a-z])|\d (?:halves|(?:third|quarter|fifth|tenth|hundredth|thousandth)s)\b"
    r"|(?:\bnot|n't|\b(?:more|less|greater|fewer) than|\bat (?:least|most)) -?\d"
)

# A point or an interval, whose comma is no decimal one.
_PAIR = re.compile(r"[(\[]-?\d+,\d\d?[)\]]")


class Unreadable(ValueError):
    """Its text completes "The answer ..."."""


def read_number(text: str) -> tuple[Fraction, bool]:
    """The number that `text` gives, and whether it has a percent sign.

    That is its only number, or the only one that is marked as the answer. To list several is to give none.
    """
    if len(text) > MAX_TEXT:
        raise Unreadable(f"is longer than {MAX_TEXT:,} characters")
    text = _plainly(text)
    marked = ["".join(groups) for groups in _MARKED.findall(text)]
    parts = [part for part in marked if _NUMBER.search(part) or _in_words(part) is not None] or [text]
    found: dict[Fraction, bool] = {}
    for part in parts:
        if _CHANGES_THE_VALUE.search(_NUMBER.sub("0", part)) or _PAIR.search(part):
            raise Unreadable("is a formula or a bound, and not a number")
        for match in _NUMBER.finditer(part):
            found[_value_of(match)] = bool(match["percent"])
            if len(found) > 1:
                raise Unreadable("holds more than one number")
        spelled = _in_words(part)
        if spelled is not None:
            found[Fraction(spelled)] = False
    if len(found) != 1:
        raise Unreadable("holds more than one number" if found else "holds no number")
    return found.popitem()


def _plainly(text: str) -> str:
    text = re.sub(r"[\u207b\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+", r"^\g<0>", text)  # These are superscripts.
    text = re.sub(r"(?<=\d)[\u00bc-\u00be\u2150-\u215e]", r" \g<0>", text)  # These are fractions.
    text = unicodedata.normalize("NFKC", text).casefold().replace("\r\n", "\n").removeprefix("\ufeff")
    for pattern, plain in _SPELLINGS:
        text = re.sub(pattern, plain, text)
    return re.sub(r"[^\S\n]+", " ", text)


def _value_of(match: re.Match[str]) -> Fraction:
    exponent = match["exponent"] or "0"
    power = match["power"] or "1"
    if len(match[0]) > _MAX_NUMBER or abs(int(exponent)) > _MAX_NUMBER or abs(int(power)) * len(match[0]) > 10_000:
        raise Unreadable("holds a number that is too long")
    try:
        value = Fraction(int(match["based"], 0)) if match["based"] else _decimal(match["digits"])
        value = value ** int(power) * Fraction(10) ** int(exponent)
        if match["divisor"]:
            value /= _decimal(match["divisor"])
    except ZeroDivisionError:
        raise Unreadable("divides by zero") from None
    except ValueError:
        raise Unreadable("holds a number that cannot be read") from None
    value += int(match["whole"] or 0)
    value *= _SCALES.get((match["scale"] or "").strip(), 1)
    is_negative = (match["sign"] == "-") != bool(match["divisor_sign"])
    return -value if is_negative else value


def _decimal(digits: str) -> Fraction:
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?", digits):
        digits = digits.replace(",", "")
    elif "," in digits or digits.count(".") > 1:
        digits = digits.replace(".", "").replace(",", ".")
    return Fraction(re.sub(r"[ _']", "", digits))


def _in_words(text: str) -> int | None:
    """The whole number that all of `text` spells in English, such as "minus one hundred and five"."""
    words = [word for word in re.split(r"[\s,-]+", text.strip(" \n.!*\"'")) if word != "and"]
    sign = 1
    if words[:1] in (["minus"], ["negative"]):
        sign = -1
        words = words[1:]
    if words[:1] == ["a"] and words[1:2] and words[1] in _SCALES:
        words[0] = "one"
    if not words or words[0] not in _WORDS or len(words) > 30:
        return None
    total = 0
    group = 0
    for word in words:
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total += group * _SCALES[word]
            group = 0
        elif word in _WORDS and _may_follow(group % 100, _WORDS[word]):
            group += _WORDS[word]
        else:
            return None
    return sign * (total + group)


def _may_follow(before: int, number: int) -> bool:
    """Twenty may be followed by one, but "one two" is a list."""
    return before == 0 or (before >= 20 and before % 10 == 0 and number < 10)
