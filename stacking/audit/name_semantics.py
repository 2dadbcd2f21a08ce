"""What a column's name says about its role in validation."""

import re
from enum import Enum, auto

# Nouns for the subjects of a prediction. New rows are assumed to be about new ones.
_SUBJECT_NOUNS = frozenset(
    """
    account acct animal applicant athlete author borrower buyer candidate card cardholder case child
    claimant client contract cust customer device donor driver employee encounter entity family
    guest hh household individual insured learner loan mbr member participant passenger patient
    person player pol policy policyholder pupil resident respondent session shopper speaker student
    subj subject subscriber subscription taxpayer tenant user vin visitor volunteer voter worker
    """.split()  # noqa: SIM905
)
# Nouns for ordinary categories. New rows are assumed to have the same values.
_CATEGORY_NOUNS = frozenset(
    """
    agency agent airline airport area article borough branch brand broker campaign carrier cat
    category channel city class color colour commune country county course currency department dept
    dest destination diagnosis district division genre geo grade group industry item job language
    lat latitude level league lng location lon long longitude make manager manufacturer market
    merchant method mgr model municipality neighborhood neighbourhood occupation office origin
    outlet plan plz postal postcode prod product profession program programme province region role
    route sector segment seller shop sku source species state station status store subcategory
    suburb supplier tariff team territory tier title town tract type vendor ward warehouse
    zip zipcode zone
    """.split()  # noqa: SIM905
)
_ID_WORDS = frozenset({"id", "uid", "uuid", "guid", "identifier"})
# These mark an identifier only after a subject: `policy_number` is one, and `week_number` is not.
_WEAK_ID_WORDS = frozenset(
    {"code", "hash", "key", "name", "nbr", "no", "nr", "num", "number", "ref", "reference"}
)
_TIME_WORDS = frozenset(
    "date datetime day dt epoch month period quarter time timestamp ts week year yr".split()  # noqa: SIM905
)
_BIRTH_WORDS = frozenset({"birth", "birthdate", "birthday", "born", "dob"})
_WORD_PATTERN = re.compile(r"ID(?=[a-z]{3})|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")


class NameKind(Enum):
    """The kind of thing that a column's values name."""

    SUBJECT_ID = auto()  # customer_id, PolicyNum, id
    SUBJECT = auto()  # customer, household
    OTHER_ID = auto()  # order_id
    CATEGORY_ID = auto()  # product_id
    CATEGORY = auto()  # region, zip_code
    UNKNOWN = auto()


def classify_name(name: str) -> NameKind:
    words = split_words(name)
    nouns = [word for word in words if word not in _ID_WORDS | _WEAK_ID_WORDS]
    has_id_word = not _ID_WORDS.isdisjoint(words)
    if not nouns:
        return NameKind.SUBJECT_ID if has_id_word else NameKind.UNKNOWN
    # The last noun is the head: `store_customer` is a customer, and `customer_region` a region.
    if nouns[-1] in _SUBJECT_NOUNS:
        if has_id_word or (words[-1] in _WEAK_ID_WORDS and len(nouns) == 1):
            return NameKind.SUBJECT_ID
        return NameKind.SUBJECT if len(words) == 1 else NameKind.UNKNOWN
    if nouns[-1] in _CATEGORY_NOUNS or nouns[-1] in _TIME_WORDS:
        return NameKind.CATEGORY_ID if has_id_word else NameKind.CATEGORY
    return NameKind.OTHER_ID if has_id_word else NameKind.UNKNOWN


def is_named_like_time(name: str) -> bool:
    return not _TIME_WORDS.isdisjoint(split_words(name))


def is_named_like_birth_date(name: str) -> bool:
    return not _BIRTH_WORDS.isdisjoint(split_words(name))


def split_words(name: str) -> list[str]:
    """Split snake case, camel case, and a known noun that is joined to a suffix (`userid`)."""
    words = []
    for word in map(str.lower, _WORD_PATTERN.findall(name)):
        for suffix in ("id", "no", "num", "number", "code", "key", "name"):
            stem = word.removesuffix(suffix)
            if stem != word and (stem in _SUBJECT_NOUNS or stem in _CATEGORY_NOUNS):
                words += [stem, suffix]
                break
        else:
            words.append(word)
    return words
