"""What a report must say of a classifier that somebody else trained."""

from pylorus.engine.encoders.published import Published
from pylorus.report.page import Findings, Section, Text
from pylorus.report.wording import count

_CAUTION = (
    "Pylorus did not train or validate this published classifier, and its scores are not "
    "calibrated: a score of 0.9 does not mean a 90% chance. Compare the maps with your own reading "
    "of some slides before you rely on them."
)


def with_provenance(findings: Findings, published: Published) -> Findings:
    """The caution comes before all else, and the account of the classifier last."""
    encoder, tiling = published.encoder, published.tiling
    methods = (
        f"Tiles of {tiling.size_um:g} µm at {tiling.size_px} px, with at least "
        f"{tiling.min_tissue:.0%} tissue, were classified without stain normalisation as "
        f"{', '.join(published.classes)} by the published classifier {encoder.name} "
        f"({encoder.config['architecture']}, in {published.format}'s format). Each point of tissue "
        "took the class with the highest score."
    )
    blocks = [Text(methods, "quote")]
    if not published.names_classes:
        unnamed = (
            f"The classifier does not name its {count(published.outputs, 'output')}, so the classes "
            "are numbered from 0. Its maker's description should say what they are."
        )
        blocks.append(Text(unnamed, "warning"))
    blocks.append(Text(f"The checksum of its weights is {encoder.checksum}.", "note"))
    return Findings(summary=_CAUTION) + findings + Findings([Section("The classifier", blocks)])
