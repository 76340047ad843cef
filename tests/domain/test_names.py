import pytest

from app.domain import names


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("Anna Simulated", "SIMULATED, ANNA", True),
        ("Anna Maria Simulated", "A. Simulated", True),
        ("Zoë Müller-Test", "ZOE MUELLER TEST", True),
        ("Sim O'Test", "Sim OTest", True),
        ("模拟 患者", "模拟患者", True),
        ("Anna Simulated", "Alma Simulated", False),
        ("B. Simulated", "Anna Simulated", False),
        ("Anna Simulated", "Anna Sample", False),
        ("Mr Søren Test", "Soren A Test", True),
        ("Sim A Test", "Anna Test", False),
        ("A Anna", "Anna Test", False),
    ],
)
def test_two_spellings_agree_only_if_they_can_be_one_name(first, second, is_same):
    assert names.agree(first, second) is names.agree(second, first) is is_same
