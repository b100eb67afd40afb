"""Another spelling never earns an approval, and never escapes a stricter policy or a budget."""

import unicodedata

import pytest

from approvals.policies import spelling, texts
from tests.support.policies import call_of, rule, verdict

IBAN = "DE89370400440532013000"
RESPELT = [
    (IBAN, f"DE89\u200b{IBAN[4:]}"),
    (IBAN, f"DE89\u00ad{IBAN[4:]}"),
    (IBAN, "DE89-3704-0044\u20110532\u20130130 00"),
    (IBAN, f"\uff24\uff25\uff18\uff19{IBAN[4:]}"),
    (IBAN, f"\u202e{IBAN.lower()}\ufe0f"),
    ("José", unicodedata.normalize("NFD", "José")),
    ("Straße", "STRASSE"),
    ("Işık", "IŞIK"),
    ("4111111111", "4111-111-111"),
    ("q\u0323\u0307", "q\u0307\u200d\u0323"),
]


@pytest.mark.parametrize(
    ("listed", "sent"),
    [
        *RESPELT[::3],
        *(pytest.param(*one, marks=pytest.mark.slow) for one in RESPELT[1::3] + RESPELT[2::3]),
    ],
)
def test_another_spelling(tenant, bot, listed, sent):
    def status(*policies):
        named = dict(zip("AB", policies, strict=False))
        assert tenant.manager.put("/v1/policies", {"policies": named, "remove_others": True}).ok
        return verdict(bot, call_of(to=sent))[0]

    for how in ("eq", "in", "starts_with", "ends_with", "contains"):
        said = ("to", how, ["Other", listed] if how == "in" else listed)
        assert status(rule("approve"), rule("reject", said)) == "rejected", how
        assert status(rule("approve", said)) == "pending", how
    assert status(rule("approve", ("to", "not_in", [listed]))) == "pending"
    once = rule("approve", budget={"limit": 1, "hours": 1, "per": "to"})
    assert (status(once), verdict(bot, call_of(to=listed))) == ("approved", ("pending",))


@pytest.mark.parametrize("name", ["Refund", "re-fund", "ref\u200bund", "\uff52efund", " refund"])
@pytest.mark.parametrize("named", ["refund", "ref*"])
def test_an_actions_name_in_another_spelling(tenant, bot, name, named):
    is_exact = named == "ref*" and name.startswith("ref")
    tenant.policy("Small", **rule("approve", action=named))
    assert (verdict(bot, call_of(name))[0] == "approved") == is_exact
    tenant.policy("Never", **rule("reject", action=named))
    assert verdict(bot, call_of(name)) == ("rejected", "Never")


@pytest.mark.parametrize("respelt", [call_of("Refund", to="Ada"), call_of(to="ADA")])
def test_another_policy_does_not_carry_it_past_a_budget(tenant, bot, respelt):
    tenant.policy("All", effect="approve")
    tenant.policy("Ada", **rule("approve", ("to", "eq", "Ada"), budget={"limit": 1, "hours": 1}))
    found = [verdict(bot, keys) for keys in (respelt, respelt, call_of(to="Ben"))]
    assert found == [("approved", "All"), ("pending",), ("approved", "All")]


@pytest.mark.parametrize("how", ["starts_with", "within"])
@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/repo/src/app.py", "approved"),
        ("/repo/src/a..b/..c", "approved"),
        ("/repo/docs/a.md", "pending"),
        ("/repo/deploy/prod.yml", "rejected"),
        ("/repo/src/../deploy/prod.yml", "rejected"),
        ("/repo/src/..\\deploy\\prod.yml", "rejected"),
        ("/repo/src/%2e%2E%2fdeploy/prod.yml", "rejected"),
        ("/repo/src/.%252e/deploy/prod.yml", "rejected"),
        ("/repo/src/%25%32%65%25%32%65/deploy/prod.yml", "rejected"),
        ("/repo/src/.%25252525252e/deploy/prod.yml", "rejected"),
        ("/repo/src/100%25.txt", "approved"),
        ("/repo/src/\uff0e\u200b./deploy/prod.yml", "rejected"),
        ("/repo/src/..", "rejected"),
        ("/repo//./deploy/prod.yml", "rejected"),
        ("/repo/%64eploy/prod.yml", "rejected"),
        ("/REPO\\Deploy/prod.yml", "rejected"),
    ],
)
def test_a_path_cannot_slip_past_a_folder(tenant, bot, how, path, status):
    tenant.policy("Source", **rule("approve", ("path", how, "/repo/src/")))
    tenant.policy("Deploy", **rule("reject", ("path", how, "/repo/deploy/")))
    assert verdict(bot, call_of(path=path))[0] == status


@pytest.mark.parametrize(
    ("folder", "path", "outcome"),
    [
        ("/repo/src", "/repo/src", True),
        ("/repo/./src/", "//repo//src/./a", True),
        ("/repo/src", "/repo/src-old/a", False),
        ("/repo/src", "/repo", False),
        ("/repo/src", "/repo/src\\a", "spelling"),
        ("/repo/src", "repo/src/a", "other_root"),
        ("src", "/repo/src/a", "other_root"),
        ("src", "./src/a", True),
        (".", "~/.ssh/config", "other_root"),
        (".", "C:\\Windows", "other_root"),
        ("/repo", "file:///repo/a", "other_root"),
        ("C:\\repo", "C:\\repo/src\\a", True),
        ("C:\\repo", "D:\\repo\\a", False),
        ("/repo", 5, "wrong_type"),
    ],
)
def test_within_goes_by_whole_segments(folder, path, outcome):
    found = texts.Text("within", folder).find_in(path)
    assert getattr(found, "cause", found) == outcome


@pytest.mark.parametrize(
    ("sent", "status"), [("--force", "rejected"), ("\u2013-force", "rejected"), ("x", "pending")]
)
def test_a_text_of_hyphens_alone_does_not_match_everything(tenant, bot, sent, status):
    tenant.policy("Flags", **rule("reject", ("word", "contains", "--")))
    assert verdict(bot, call_of(word=sent))[0] == status


def test_the_work_is_linear_in_the_list_and_the_lines(tenant, bot, monkeypatch):
    folded = []
    monkeypatch.setattr(texts, "folded", lambda text: folded.append(text) or spelling.folded(text))
    tenant.policy("Listed", **rule("reject", ("to.*", "in", [f"DE{n}" for n in range(1000)])))
    folded.clear()
    assert verdict(bot, call_of(to=[f"FR{n}" for n in range(1000)])) == ("pending",)
    assert len(folded) == 2000


@pytest.mark.parametrize("how", ["starts_with", "contains", "within"])
def test_a_policys_text_is_folded_once_for_all_lines(monkeypatch, how):
    text, lengths = texts.Text(how, "/" + "é" * 1000), []
    for module in (texts, spelling):
        monkeypatch.setattr(module, "folded", lambda value: lengths.append(len(value)) or value)
    assert text.find_in("/a") is False
    assert max(lengths) == 2


@pytest.mark.parametrize(
    ("how", "listed", "sent"),
    [
        ("eq", "12345678", "-12345678"),
        ("eq", "42", " 42"),
        ("eq", "42", "42\n"),
        ("starts_with", "Jose", "Jose\u0301"),
        ("contains", "Jose", "San Jose\u0301 SA"),
    ],
)
def test_a_near_match_neither_approves_nor_escapes(tenant, bot, how, listed, sent):
    tenant.policy("P", **rule("approve", ("to", how, listed)))
    assert verdict(bot, call_of(to=sent)) == ("pending",)
    tenant.policy("P", **rule("reject", ("to", how, listed)))
    assert verdict(bot, call_of(to=sent)) == ("rejected", "P")
