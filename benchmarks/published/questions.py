"""What the papers claim, what their missing controls ask, and what we claim."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from published.studies import Study
from published.verdicts import (
    Verdict,
    beats,
    exceeds,
    is_higher,
    keeps_up,
    most_fall,
    nears_ceiling,
)
from recbench.evaluation.metrics.base import Metric, metric_named
from recbench.evaluation.metrics.correlations import ExcessLoss
from recbench.evaluation.metrics.learning import CommonArea, CommonGain
from recbench.evaluation.metrics.ood import Auroc
from recbench.evaluation.metrics.ranking import Recall, WholeNdcg
from recbench.evaluation.metrics.selective import AucGain, KeptAuc, PraucGain
from recbench.evaluation.metrics.timings import Latency
from recbench.store.settings import Setting

BASELINES = "mc-dropout", "ensemble", "ddu", "sngp"
WITHOUT_CVAR = "safer2:bandwidth=1000"
AUC_90, COLD_AREA = AucGain.at(coverage=90), CommonArea.at("cold")
TAIL_RECALL, MEAN_RECALL = Recall.at(k=20, alpha=0.3), Recall.at(k=20, alpha=1.0)
TAIL_NDCG, FIT_SECONDS = WholeNdcg.at(alpha=0.3), metric_named("train_seconds", Setting())

Test = Callable[[Study, str], Verdict | None]
"""From a study and the name of the claim's subject. None if the study cannot say."""


class Claim(NamedTuple):
    text: str
    kinds: str
    """Those of the studies that test it, with spaces between."""
    subject: str
    test: Test
    in_readme: str = ""
    """The start of its sentence in the README, which the count of studies ends."""

    def verdicts(self, studies: Sequence[Study]) -> dict[Study, Verdict]:
        found = {s: self.test(s, self.subject) for s in studies if s.kind in self.kinds.split()}
        return {study: verdict for study, verdict in found.items() if verdict}


def against(rivals: Sequence[str], metric: Metric | None = None) -> Test:
    """By default in the study's primary column."""
    return lambda study, name: beats(study, name, rivals, metric or study.primary)


def in_detection(rivals: Sequence[str], variant: str = "") -> Test:
    return lambda study, name: beats(study, name, rivals, Auroc.at(variant, holdout=study.holdout))


def above_chance_when_matched(study: Study, name: str) -> Verdict | None:
    return exceeds(study, name, Auroc.at("matched", holdout=study.holdout), 0.5)


def against_all(study: Study, name: str) -> Verdict | None:
    others = [label for label in study.rows if label != study.label(name)]
    return beats(study, name, others, study.primary)


def against_sasrec(protocol: str) -> Test:
    test = against(["sasrec"])
    return lambda study, name: test(study, name) if study.options["protocol"] == protocol else None


def is_hurt_by_noise(study: Study, name: str) -> Verdict | None:
    clean, noisy = (Auroc.at(variant, holdout=study.holdout) for variant in ("", "noisy"))
    return is_higher(study, name, clean, noisy)


def gains_more_on_cold_items(study: Study, name: str) -> Verdict | None:
    return is_higher(study, name, CommonGain.at("cold"), CommonGain.at("warm"))


def fewer_components_on_avazu(study: Study, _: str) -> Verdict | None:
    return beats(study, "pru:m=3", ["pru:m=5"], AUC_90) if study.data == "avazu" else None


# fmt: off
PRU = (
    Claim("Setting aside PRU's least certain rows raises AUC", "selective", "pru",
          lambda study, name: exceeds(study, name, AUC_90, 0)),
    Claim("For most of the four baselines, setting rows aside lowers AUC", "selective", "pru",
          lambda study, _: most_fall(study, BASELINES, AUC_90)),
    Claim("PRU beats DDU in AUC-90", "selective", "pru", against(["ddu"], AUC_90)),
    Claim("PRU beats all four baselines in AUC-90", "selective", "pru", against(BASELINES, AUC_90),
          "At choosing the predictions to set aside, PRU beats all four of its paper's baselines"),
    Claim("PRU with 5 components beats all four in AUC-90", "selective", "pru:m=5",
          against(BASELINES, AUC_90)),
    Claim("PRU beats all four in PRAUC-90", "selective", "pru",
          against(BASELINES, PraucGain.at(coverage=90))),
    Claim("On Avazu, 3 mixture components beat 5", "selective", "pru", fewer_components_on_avazu),
    Claim("PRU scores faster than MC dropout and the ensemble (ms saved on 1,000 rows)",
          "selective", "pru", against(BASELINES[:2], Latency())),
    Claim("PRU costs about one plain pass, which we read as at most 1.5 passes "
          "(ms saved on 1,000 rows)", "selective", "pru",
          lambda study, name: keeps_up(study, name, "margin", Latency(), 0.5)),
    Claim("PRU beats all four at noticing unfamiliar rows (AUROC)", "ood", "pru",
          in_detection(BASELINES), "At noticing unfamiliar rows, PRU beats all four baselines"),
    Claim("PRU with 5 components beats all four in AUROC", "ood", "pru:m=5",
          in_detection(BASELINES)),
    Claim("PRU beats all four in AUROC with noise on the embeddings", "ood", "pru",
          in_detection(BASELINES, "noisy")),
    Claim("Noise lowers MC dropout's AUROC (clean minus noisy)", "ood", "mc-dropout",
          is_hurt_by_noise),
    Claim("Noise lowers the ensemble's AUROC (clean minus noisy)", "ood", "ensemble",
          is_hurt_by_noise),
    Claim("PRU picks better labels than all four, for warm items", "active", "pru",
          against(BASELINES, CommonArea.at("warm"))),
    Claim("PRU picks better labels than all four, for cold items", "active", "pru",
          against(BASELINES, COLD_AREA),
          "At choosing the rows to label for rare items, PRU beats the best of those baselines"),
    Claim("PRU's labels gain more AUC on cold items than on warm ones", "active", "pru",
          gains_more_on_cold_items),
    Claim("With 5 components and 96,000 labels, PRU has 95% of the whole pool's AUC on warm items",
          "extended", "pru:m=5", nears_ceiling),
)
SAFER2 = (
    Claim("SAFER2 beats iALS in the worst-served users' Recall@20", "ranking", "safer2",
          against(["ials"], TAIL_RECALL),
          "In the Recall@20 of the worst-served 30% of users, SAFER2 beats iALS, the usual "
          "matrix factorisation,"),
    Claim("SAFER2 beats iALS in the worst-served users' nDCG@all", "ranking", "safer2",
          against(["ials"], TAIL_NDCG), "In their nDCG over the whole ranking, SAFER2 beats iALS"),
    Claim("SAFER2 beats ERM-MF and CVaR-MF in the worst-served users' nDCG@all", "ranking",
          "safer2", against(["erm-mf", "cvar-mf"], TAIL_NDCG)),
    Claim("SAFER2's mean Recall@20 is competitive, which we read as at most 2% under iALS's",
          "ranking", "safer2",
          lambda study, name: keeps_up(study, name, "ials", MEAN_RECALL, 0.02)),
    Claim("SAFER2 fits about as fast as iALS, which we read as at most 1.5 times as long "
          "(seconds saved)", "ranking", "safer2",
          lambda study, name: keeps_up(study, name, "ials", FIT_SECONDS, 0.5)),
)
CONTROLS = (
    Claim("PRU beats `margin`, a rule on the score alone, in AUC-90", "selective", "pru",
          against(["margin"], AUC_90),
          "At the same task, PRU beats `margin`, a rule that sees only the score,"),
    Claim("PRU with 5 components beats `margin`", "selective", "pru:m=5",
          against(["margin"], AUC_90)),
    Claim("PRU's penalty raises its AUC-90", "selective", "pru",
          against(["pru-unpenalised"], AUC_90)),
    Claim("PRU beats a DDU that has no penalty", "selective", "pru",
          against(["ddu-unpenalised"], AUC_90)),
    Claim("The rows that PRU keeps have a higher AUC than those that the ensemble keeps",
          "selective", "pru", against(["ensemble"], KeptAuc.at(coverage=90))),
    Claim("PRU notices unfamiliar rows better than the score's entropy", "ood", "pru",
          in_detection(["entropy"])),
    Claim("PRU's AUROC is above 0.5 when both sides have new items", "ood", "pru",
          above_chance_when_matched),
    Claim("PRU picks better labels than chance, for cold items", "active", "pru",
          against(["random"], COLD_AREA), "At the same task, PRU beats a random choice"),
    Claim("Random labels also gain more on cold items", "active", "random",
          gains_more_on_cold_items),
    Claim("96,000 random labels also give 95% of the pool's AUC on warm items", "extended",
          "random", nears_ceiling),
    Claim("SAFER2 beats itself with CVaR switched off, tuned from its own defaults or ERM-MF's",
          "ranking", "safer2", against([WITHOUT_CVAR, "erm-mf"])),
    Claim("SAFER2 beats EASE in the worst-served users' nDCG@all", "ranking untuned", "safer2",
          against(["ease"], TAIL_NDCG)),
    Claim("SAFER2 beats EASE in the Recall@20 of all users", "ranking untuned", "safer2",
          against(["ease"], MEAN_RECALL)),
)
FURTHER = (
    Claim("`rank-risk` beats `margin` in AUC-90", "selective", "rank-risk",
          against(["margin"], AUC_90)),
    Claim("The rows that `rank-risk` keeps have a higher AUC than those that the ensemble keeps",
          "selective", "rank-risk", against(["ensemble"], KeptAuc.at(coverage=90))),
    *(Claim(f"`{name}` foresees excess log loss better than `margin` and `entropy`", "selective",
            name, against(["margin", "entropy"], ExcessLoss()))
      for name in ("overconfidence", "laplace", "pru")),
    Claim("`laplace`'s AUROC is above 0.5 when both sides have new items", "ood", "laplace",
          above_chance_when_matched),
    Claim("SAFER2 beats `weighted-ease`", "ranking", "safer2", against(["weighted-ease"])),
    Claim("SAFER2 beats ItemKNN and RP3beta", "ranking", "safer2",
          against(["item-knn", "rp3beta"])),
    Claim("SAFER2 beats ChebyCF", "ranking", "safer2", against(["chebycf"])),
    Claim("SAFER2 beats Mult-VAE", "ranking untuned", "safer2", against(["mult-vae"])),
    Claim("SASRec beats `markov`", "sequential", "sasrec", against(["markov"])),
    Claim("`blend` beats every single model", "ranking", "blend", against_all,
          "In that nDCG, our `blend` beats every single model run beside it"),
    Claim("`blend` beats every single model where none is tuned", "untuned", "blend",
          against_all),
    Claim("`blend` beats SASRec at naming the very next item", "sequential", "blend",
          against_sasrec("last"),
          "At naming a user's very next item, `blend` beats the transformer SASRec"),
    Claim("`blend` beats SASRec at naming all the items after one moment", "sequential", "blend",
          against_sasrec("time")),
)
# fmt: on
GROUPS = {
    "The PRU paper": PRU,
    "The SAFER2 paper": SAFER2,
    "Controls that the papers lack": CONTROLS,
    "Further questions": FURTHER,
}
