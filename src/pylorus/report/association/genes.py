"""A score against expression: single genes, gene sets and immune cells."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pylorus.omics.gene_sets import LARGEST_SET, SMALLEST_SET, over_representation
from pylorus.report.association import Analysis, figures
from pylorus.report.association.columns import MOST_DRAWN, discoveries, rho_of
from pylorus.report.association.scores import Scores
from pylorus.report.page import Block, Plot, Section, Table, Text
from pylorus.report.wording import count, interval, number, p_phrase, p_value

_TOP = 10
_LARGEST_PANEL = 5000
_FEW_FOR_BASE = 1000


def gene_analysis(scores: Scores, expression: pd.DataFrame, named: Sequence[str]) -> Analysis:
    """`expression` is genes by patients, and has every patient of `scores`."""
    score, table = scores.values, scores.correlations(expression).sort_values("p", kind="stable")
    tested = count(table["p"].count(), "gene")
    blocks: list[Block] = [
        Text(
            f"{count(len(score), 'patient')} have expression. q is Benjamini-Hochberg over {tested}."
        )
    ]
    summary = discoveries(table, score, "gene")
    if named:
        blocks.append(_correlations(table.loc[named], "Gene", "The genes that were asked for."))
        each = (f"{gene} {interval(rho_of(table.loc[gene]))}" for gene in named[:MOST_DRAWN])
        summary += f" Spearman's rho of those asked for: {', '.join(each)}."
    for gene in named[:MOST_DRAWN] or table["p"].dropna().index[:2]:
        row = table.loc[gene]
        caption = f"rho {interval(rho_of(row))}, {p_phrase(row['q'], 'q')}."
        blocks.append(Plot(f"gene-{gene}", figures.scatter(score, expression.loc[gene]), caption))
    rising, falling = table[table["rho"] > 0].head(_TOP), table[table["rho"] < 0].head(_TOP)
    caption = "The strongest in each direction. All are in genes.csv."
    blocks.append(_correlations(pd.concat([rising, falling]), "Gene", caption))
    return Analysis.of(Section("Genes", blocks), summary, genes=table.reset_index(names="gene"))


def gene_set_analysis(
    genes: pd.DataFrame, sets: Mapping[str, set[str]], cut: float | None
) -> Analysis:
    """`genes` is the table of `gene_analysis`."""
    rho = genes.set_index("gene")["rho"].dropna()
    cut = cut or (0.1 if len(rho) < _LARGEST_PANEL else 0.2)
    blocks: list[Block] = [
        Text(
            f"Genes with rho beyond ±{cut:g} are tested for over-representation in each set of "
            f"{SMALLEST_SET} to {LARGEST_SET} measured genes (hypergeometric), with the "
            f"{len(rho):,} measured genes as the universe. The test takes genes as independent, "
            "which those of one pathway are not, so read it as a ranking of leads."
        )
    ]
    tables, sentences = [], []
    for direction, chosen in {"rise": rho.index[rho > cut], "fall": rho.index[rho < -cut]}.items():
        table = over_representation(chosen, rho.index, sets)
        tables.append(table.assign(direction=direction, chosen=len(chosen)))
        found, which = (
            (table["q"] < 0.05).sum(),
            f"{count(len(chosen), 'gene')} that {direction} with the score",
        )
        lead = f", led by '{table['gene_set'].iloc[0]}'" if found else ""
        sentences.append(f"The {which} are enriched in {found:,} of {len(table):,} sets{lead}.")
        top = table[table["hits"] > 0].head(_TOP)
        if found:
            figure = figures.enrichment(top, f"Genes that {direction} with the score")
            blocks.append(Plot(f"gene-sets-{direction}", figure, "The dotted line is q = 0.05."))
        shown = top[["gene_set", "measured", "hits", "expected"]].assign(q=top["q"].map(p_value))
        shown.columns = ["Gene set", "Measured", "Hits", "Expected", "q"]
        if len(top):
            blocks.append(Table(shown, f"Among the {which}. All sets are in gene_sets.csv."))
    summary = " ".join(sentences)
    return Analysis.of(Section("Gene sets", blocks), summary, gene_sets=pd.concat(tables))


def immune_analysis(scores: Scores, cells: pd.DataFrame, shared_genes: int) -> Analysis:
    """`cells` is BASE scores, cell types by patients."""
    score, table = scores.values, scores.correlations(cells).sort_values("p", kind="stable")
    text = (
        f"BASE scores from the {shared_genes:,} genes that the signature and the expression table "
        "share. A score ranks patients for one cell type; it is not a share of cells."
    )
    blocks: list[Block] = [Text(text)]
    if shared_genes < _FEW_FOR_BASE:
        blocks.append(
            Text(
                "BASE was made for whole transcriptomes; so few genes give rough scores.", "warning"
            )
        )
    drawn = table.dropna(subset="rho").head(40).sort_values("rho", ascending=False)
    if len(drawn):
        series = {"rho": {str(name): rho_of(row) for name, row in drawn.iterrows()}}
        figure = figures.forest(
            series, f"Immune cells and {score.name}", "Spearman's rho", log=False
        )
        blocks.append(Plot("immune-cells", figure, "Lines are 95% intervals."))
    caption = "q is Benjamini-Hochberg over the cell types. Each patient's scores are in immune_scores.csv."
    blocks.append(_correlations(table, "Cell type", caption))
    section, summary = (
        Section("Immune cells", blocks),
        discoveries(table, score, "immune cell type"),
    )
    analysis = Analysis.of(section, summary, immune_cells=table.reset_index(names="cell_type"))
    return analysis + Analysis(tables={"immune_scores": cells.T.reset_index(names="patient")})


def _correlations(table: pd.DataFrame, noun: str, caption: str) -> Table:
    rows = [
        (
            name,
            int(row["n"]),
            rho_of(row),
            number(row["pearson_r"]),
            p_value(row["p"]),
            p_value(row["q"]),
        )
        for name, row in table.iterrows()
    ]
    return Table(
        pd.DataFrame(rows, columns=[noun, "n", "Spearman's rho", "Pearson's r", "p", "q"]), caption
    )
