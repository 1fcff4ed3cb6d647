"""The claims with their verdicts: in a sentence, in a line of a table, and study by study."""

from collections import Counter
from collections.abc import Sequence

from published.markup import table
from published.questions import GROUPS, Claim
from published.studies import KINDS, Study
from published.verdicts import FAILS, HOLDS, UNDECIDED, WITHHELD, Verdict

WORDS = HOLDS, UNDECIDED, FAILS, WITHHELD
VERBS = {HOLDS: "beats", UNDECIDED: "cannot be told from", FAILS: "loses to"}
NOT_RUN = "not yet run"


def claims_table(claims: Sequence[Claim], studies: Sequence[Study], to_results: str) -> str:
    """The interval is that of the first study that has one, in an order that no result moves."""
    rows: dict[str, dict[str, object]] = {}
    for claim in claims:
        found = claim.verdicts(studies)
        ordered = sorted(found, key=lambda study: found[study].word == WITHHELD)
        rows[claim.text] = {"verdict": _tally(found), "interval": "", "command": ""}
        for study in ordered[:1]:
            shown = {"interval": f"{study.link(to_results)}: {found[study].evidence}"}
            rows[claim.text] |= shown | {"command": f"`--only {study.name}`"}
    return table("claim", rows)


def every_verdict(studies: Sequence[Study]) -> str:
    parts = []
    for heading, claims in GROUPS.items():
        parts.append(f"## {heading}")
        for claim in claims:
            rows: dict[str, dict[str, object]] = {
                study.link(""): {"verdict": word, "interval": text}
                for study, (word, text) in claim.verdicts(studies).items()
            }
            parts += [f"### {claim.text}", table("study", rows) if rows else "Not yet run."]
    return "\n\n".join(parts)


def findings(studies: Sequence[Study]) -> str:
    claims = (claim for own in GROUPS.values() for claim in own if claim.in_readme)
    ordered = sorted(claims, key=lambda claim: KINDS.index(claim.kinds.split()[0]))
    lines = [f"- {text}" for claim in ordered if (text := _finding(claim, studies))]
    rest = (
        "A study is one experiment on one data set, and a data set may have several: one for each "
        "click model, say, or one tuned and one not. Studies neither won nor lost are undecided, "
        "and those in which every model scores 0 are not counted. PRU has m=3 here."
    )
    return "\n".join([*lines, "", rest])


def _tally(found: dict[Study, Verdict]) -> str:
    counts = Counter(word for word, _ in found.values())
    return ", ".join(f"**{word}** in {counts[word]}" for word in WORDS if counts[word]) or NOT_RUN


def _finding(claim: Claim, studies: Sequence[Study]) -> str:
    words = [word for word, _ in claim.verdicts(studies).values() if word != WITHHELD]
    if not words:
        return ""
    if len(words) == 1:
        return f"{claim.in_readme.replace('beats', VERBS[words[0]])} in the one study."
    wins, losses = words.count(HOLDS), words.count(FAILS) or "none"
    if not wins:
        never = claim.in_readme.replace("beats", "never beats").removesuffix(",")
        return f"{never}, and loses in {losses} of {len(words)} studies."
    return f"{claim.in_readme} in {wins} of {len(words)} studies, and loses in {losses}."
